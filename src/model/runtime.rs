//! The runtimes that C# ships on, and what each of them cannot do without a JIT.

use serde::{Deserialize, Serialize};

use super::Named;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Runtime {
    Mono,
    Il2cpp,
    NativeAot,
}

impl Named for Runtime {
    const WHAT: &str = "runtime";
}

impl Runtime {
    pub fn title(self) -> &'static str {
        match self {
            Self::Mono => "Mono",
            Self::Il2cpp => "IL2CPP",
            Self::NativeAot => "NativeAOT",
        }
    }
}

/// A runtime on a device that has no JIT.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct AotRules {
    pub runtime: Runtime,
    /// Only Mono has one.
    pub has_interpreter: bool,
}

/// Something that needs code which may not have been compiled ahead of time.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum JitCause {
    Emit,
    ExpressionTree,
    Dynamic,
    Loading,
    Callback,
    FunctionPointer,
    OpenDelegate,
    Generic,
    Array,
    Marshalling,
    /// A part of the class library that does one of these for its caller, as a serializer does.
    Library,
    Other,
}

impl JitCause {
    /// From Mono's name for the method that it could not compile.
    pub fn of(method: &str) -> Self {
        if method.contains("dynamic-method") {
            Self::Emit
        } else if method.contains("native-to-managed") {
            Self::Callback
        } else if method.contains("wrapper_aot_native") {
            Self::FunctionPointer
        } else if method.contains("invoke_callvirt") {
            Self::OpenDelegate
        } else {
            Self::Other
        }
    }
}

impl AotRules {
    pub fn forbids(self, cause: JitCause) -> bool {
        match (self.runtime, cause) {
            (Runtime::Mono, JitCause::FunctionPointer) => true,
            (Runtime::Mono, JitCause::Generic | JitCause::Array | JitCause::Marshalling | JitCause::Library) => false,
            (Runtime::Mono, _) => !self.has_interpreter,
            (_, JitCause::Emit | JitCause::Dynamic | JitCause::Loading | JitCause::Generic | JitCause::Other) => true,
            (Runtime::Il2cpp, JitCause::Callback) => true,
            (Runtime::NativeAot, JitCause::Array | JitCause::Marshalling | JitCause::Library) => true,
            _ => false,
        }
    }

    pub fn remedy(self, cause: JitCause) -> String {
        let remedy = match cause {
            JitCause::Emit | JitCause::ExpressionTree | JitCause::Dynamic => {
                "generate that code before the build, or use plain reflection"
            }
            JitCause::Loading => "refer to that assembly, so that it is compiled with the rest",
            JitCause::Callback => {
                "make the callback a static method, and mark it `[MonoPInvokeCallback(typeof(ITS_DELEGATE))]`"
            }
            JitCause::FunctionPointer => {
                "mark the delegate's type `[UnmanagedFunctionPointer(CallingConvention.Cdecl)]`, or use `[DllImport]`"
            }
            JitCause::OpenDelegate => {
                "write a lambda like `x => x.Method()`, or call the method with `MethodInfo.Invoke`"
            }
            JitCause::Generic if self.runtime == Runtime::Il2cpp => {
                "build with Unity 2022.1 or later; or use it with each of those value types in code that is not stripped"
            }
            JitCause::Generic => "use it with each of those value types in code that the program reaches",
            JitCause::Array => "use the generic form, like `new T[n]` or `Enum.GetValues<T>()`",
            JitCause::Marshalling => "use the generic overload, like `Marshal.SizeOf<T>()`",
            JitCause::Library => "use a source generator or an overload that takes the types, if there is one",
            JitCause::Other => "call it with these types somewhere in the source",
        };
        let interpreter_helps = self.runtime == Runtime::Mono
            && !matches!(cause, JitCause::Callback | JitCause::FunctionPointer)
            && !self.has_interpreter;
        if interpreter_helps { format!("{remedy}; or write `aot-only #true interpreter=#true`") } else { remedy.into() }
    }

    /// For a run that has reached such a call.
    pub fn remedy_of_run(self, cause: JitCause) -> String {
        format!(
            "{}; if the program catches the failure and gets by, write `allow \"jit-required\"`",
            self.remedy(cause)
        )
    }
}
