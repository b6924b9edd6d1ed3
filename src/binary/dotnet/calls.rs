//! The methods of the class library that need code which may not have been compiled.
//!
//! For NativeAOT, these are the ones that .NET 10 marks `RequiresDynamicCode`, and those that load an assembly.

use super::code::Member;
use crate::model::{JitCause, regex};

pub const MARSHAL: &str = "System.Runtime.InteropServices.Marshal";

/// What a call does, in words that follow its caller's name.
pub fn classify(call: &Member) -> Option<(JitCause, String)> {
    let (cause, what) = match (call.owner.name(), call.name.as_str()) {
        ("System.Reflection.Emit.DynamicMethod", ".ctor")
        | ("System.Reflection.Emit.TypeBuilder", "CreateType" | "CreateTypeInfo")
        | ("System.AppDomain" | "System.Reflection.Emit.AssemblyBuilder", "DefineDynamicAssembly")
        | ("System.Reflection.DispatchProxy", "Create") => (JitCause::Emit, "makes code with Reflection.Emit"),
        ("System.Linq.Expressions.LambdaExpression" | "System.Linq.Expressions.Expression`1", "Compile") => {
            (JitCause::ExpressionTree, "compiles an expression tree")
        }
        ("System.Runtime.CompilerServices.CallSite`1", "Create") => (JitCause::Dynamic, "uses `dynamic`"),
        _ if loads_assembly(call) => (JitCause::Loading, "loads an assembly from a file or from bytes"),
        _ => return Some((by_reflection(call)?, format!("calls `{}`", short_name(call)))),
    };
    Some((cause, what.into()))
}

/// Like `Type.MakeGenericType`, or `new XmlSerializer`.
fn short_name(call: &Member) -> String {
    let owner = call.owner.name().rsplit('.').next().unwrap_or_default();
    if call.name == ".ctor" { format!("new {owner}") } else { format!("{owner}.{}", call.name) }
}

fn loads_assembly(call: &Member) -> bool {
    let takes_bytes = call.signature.parameters.first().is_some_and(|first| first.to_string() == "System.Byte[]");
    match (call.owner.name(), call.name.as_str()) {
        ("System.Reflection.Assembly", "LoadFile" | "LoadFrom" | "UnsafeLoadFrom") => true,
        ("System.Reflection.Assembly" | "System.AppDomain", "Load") => takes_bytes,
        ("System.Runtime.Loader.AssemblyLoadContext", name) => {
            matches!(name, "LoadFromAssemblyPath" | "LoadFromStream")
        }
        _ => false,
    }
}

fn by_reflection(call: &Member) -> Option<JitCause> {
    let is_generic = call.signature.generic_parameters > 0;
    match (call.owner.name(), call.name.as_str()) {
        ("System.Type" | "System.Reflection.TypeInfo", "MakeGenericType")
        | ("System.Reflection.MethodInfo", "MakeGenericMethod") => Some(JitCause::Generic),
        ("System.Type" | "System.Reflection.TypeInfo", "MakeArrayType" | "GetEnumValues")
        | ("System.Array", "CreateInstance") => Some(JitCause::Array),
        ("System.Enum", "GetValues") | ("System.Collections.ArrayList", "ToArray") if call.takes("System.Type") => {
            Some(JitCause::Array)
        }
        (MARSHAL, "SizeOf" | "StructureToPtr" | "PtrToStructure" | "DestroyStructure")
        | (MARSHAL, "GetDelegateForFunctionPointer" | "GetFunctionPointerForDelegate")
            if !is_generic =>
        {
            Some(JitCause::Marshalling)
        }
        (MARSHAL, name) if regex("^(Read|Write)").is_match(name) && call.takes("System.Object") => {
            Some(JitCause::Marshalling)
        }
        _ if reflects_for_caller(call) => Some(JitCause::Library),
        _ => None,
    }
}

fn reflects_for_caller(call: &Member) -> bool {
    let is_generic = call.signature.generic_parameters > 0;
    let Some(owner) = call.owner.name().strip_prefix("System.") else { return false };
    let is_named = |pattern| regex(pattern).is_match(&call.name);
    match owner {
        "Linq.Expressions.Expression" => match call.name.as_str() {
            // C# writes the generic one for a lambda in the source.
            "Lambda" => !is_generic && !call.takes("System.Type"),
            "Call" => call.takes("System.String"),
            "ListInit" => !call.signature.parameters.iter().any(|each| each.to_string().contains("ElementInit")),
            _ => is_named("^(NewArray(Init|Bounds)|(Try)?Get(Func|Action|Delegate)Type|(Make)?Dynamic)$"),
        },
        "Linq.Queryable" => call.name == "AsQueryable",
        "Linq.EnumerableQuery`1" | "Xml.Xsl.XslCompiledTransform" | "Xml.XmlDataDocument" => call.name == ".ctor",
        "Xml.Serialization.XmlSerializer" => is_named(r"^(\.ctor|Serialize|Deserialize|From(Types|Mappings))$"),
        "Xml.Serialization.XmlSerializerFactory" => call.name == "CreateSerializer",
        "Data.DataSet" | "Data.DataTable" => is_named("^(Get|Read|Write|Infer)Xml"),
        "Runtime.Serialization.Formatters.Binary.BinaryFormatter" | "Runtime.Serialization.IFormatter" => {
            call.name == "Deserialize"
        }
        "Runtime.Serialization.XmlObjectSerializer"
        | "Runtime.Serialization.DataContractSerializer"
        | "Runtime.Serialization.Json.DataContractJsonSerializer" => is_named("^(Read|Write)Object"),
        "Text.Json.JsonSerializer"
        | "Net.Http.Json.HttpClientJsonExtensions"
        | "Net.Http.Json.HttpContentJsonExtensions" => {
            let is_generated = |name: &str| regex(r"\.(JsonTypeInfo(`1)?|JsonSerializerContext)$").is_match(name);
            is_named("erialize|Json") && !call.signature.parameters.iter().any(|each| is_generated(each.name()))
        }
        "Text.Json.Serialization.JsonStringEnumConverter"
        | "Text.Json.Serialization.Metadata.DefaultJsonTypeInfoResolver" => call.name == ".ctor",
        _ => owner.starts_with("Dynamic.") && call.name == ".ctor" && regex("(Binder|DynamicObject)$").is_match(owner),
    }
}
