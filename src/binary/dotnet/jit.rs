//! Finds the calls that need a JIT, on every path, whether a run takes it or not.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use serde::Serialize;

use super::calls::{self, MARSHAL};
use super::code::{Assembly, Member, Use};
use super::generics::constant_instance;
use super::signature::Type;
use crate::binary::Inspector;
use crate::engine::FilePath;
use crate::model::{AotRules, Code, Finding, JitCause, Key, Runtime};

pub const CALLBACK_ATTRIBUTE: &str = "MonoPInvokeCallbackAttribute";

/// Reads assemblies together, as a callback may be declared in one and made in another.
#[derive(Serialize)]
pub struct NeedsJit {
    pub rules: AotRules,
    /// Whether the class library interprets expression trees where it cannot compile them, as that of .NET does.
    pub interprets_trees: bool,
}

impl Inspector for NeedsJit {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let assemblies = read_all(files)?;
        let context = Surroundings::of(&assemblies);

        let mut findings = Vec::new();
        for ((file, _), assembly) in files.iter().zip(&assemblies) {
            for token in assembly.methods() {
                let uses = assembly.uses(token);
                let mut needs = context.needs(&uses);
                needs.retain(|(cause, _)| self.is_forbidden(*cause, &uses));
                let mut seen = HashSet::new();
                for (cause, what) in needs.into_iter().filter(|(_, what)| seen.insert(what.clone())) {
                    let caller = assembly.member(token).map(|method| method.full_name()).unwrap_or_default();
                    findings.push(self.finding(cause, format!("`{caller}` in {file} {what}")).symbol(caller));
                }
            }
        }
        Ok(findings)
    }
}

pub fn read_all<'a>(files: &'a [(&FilePath, Vec<u8>)]) -> Result<Vec<Assembly<'a>>> {
    files.iter().map(|(name, bytes)| Assembly::read(bytes).with_context(|| format!("cannot read {name}"))).collect()
}

impl NeedsJit {
    fn is_forbidden(&self, cause: JitCause, uses: &[Use]) -> bool {
        let asks = |used: &Use| matches!(used, Use::Call(call) if call.name.starts_with("get_IsDynamicCode"));
        let is_of_native_code = matches!(cause, JitCause::Callback | JitCause::FunctionPointer);
        let has_fallback = !is_of_native_code && uses.iter().any(asks);
        let is_interpreted = cause == JitCause::ExpressionTree && self.interprets_trees;
        self.rules.forbids(cause) && !has_fallback && !is_interpreted
    }

    fn finding(&self, cause: JitCause, what: String) -> Finding {
        let runtime = self.rules.runtime;
        let consequence = match cause {
            JitCause::Generic if runtime == Runtime::Il2cpp => {
                "which before Unity 2022.1 fails over a value type that the compiler never saw it with"
            }
            JitCause::Generic | JitCause::Array | JitCause::Marshalling => {
                "which fails for a value type that the compiler made no such code for"
            }
            JitCause::Library => "which may make generics or code at run time",
            _ => "which needs a JIT",
        };
        let key = if runtime == Runtime::Mono { Key::AotOnly } else { Key::Runtime };
        Finding::warning(Code::JitRequired, format!("{what}, {consequence}")).setting(key).fix(self.rules.remedy(cause))
    }
}

/// What a method's calls mean depends on declarations in all of the assemblies.
struct Surroundings {
    /// Each P/Invoke, with the types of its parameters and of their fields.
    parameters: HashMap<String, HashSet<String>>,
    /// The delegate types that are there to be handed to native code.
    callback_types: HashSet<String>,
    marked_callbacks: HashSet<String>,
    marked_pointers: HashSet<String>,
    /// By the name of a method or a property: whether any of that name is virtual.
    is_virtual: HashMap<String, bool>,
}

impl Surroundings {
    fn of(assemblies: &[Assembly]) -> Self {
        let fields: Vec<_> = assemblies.iter().flat_map(Assembly::instance_fields).collect();
        let mut parameters: HashMap<String, HashSet<String>> = HashMap::new();
        let mut callback_types = HashSet::new();
        let mut is_virtual = HashMap::new();
        for assembly in assemblies {
            for token in assembly.methods() {
                let Some(method) = assembly.member(token) else { continue };
                let name =
                    method.name.strip_prefix("get_").or(method.name.strip_prefix("set_")).unwrap_or(&method.name);
                *is_virtual.entry(name.to_owned()).or_default() |= assembly.is_virtual(token);

                if assembly.is_pinvoke(token) {
                    let types: Vec<_> = method.signature.parameters.iter().flat_map(Type::names).collect();
                    let held = fields.iter().filter(|field| types.iter().any(|name| name == field.owner.name()));
                    let passed = parameters.entry(method.full_name()).or_default();
                    passed.extend(held.flat_map(|field| &field.signature.result).flat_map(Type::names));
                    passed.extend(types);
                }
                for used in assembly.uses(token) {
                    if let Use::Call(method) = used
                        && makes_pointer(&method)
                    {
                        callback_types.extend(method.arguments.iter().flat_map(Type::names));
                    }
                }
            }
        }

        callback_types.extend(parameters.values().flatten().cloned());
        // `Action` and its like serve many ends, so they count only where they are seen to be handed over.
        callback_types.retain(|name| !name.starts_with("System."));

        let marked = |attribute| assemblies.iter().flat_map(|each| each.marked(attribute)).collect::<HashSet<_>>();
        let mut marked_pointers = marked("UnmanagedFunctionPointerAttribute");
        marked_pointers.extend(marked("MonoNativeFunctionWrapperAttribute"));
        Self { parameters, callback_types, marked_callbacks: marked(CALLBACK_ATTRIBUTE), marked_pointers, is_virtual }
    }

    /// What one method does that some runtime needs a JIT for.
    fn needs(&self, uses: &[Use]) -> Vec<(JitCause, String)> {
        let mut needs = Vec::new();
        for (index, used) in uses.iter().enumerate() {
            let Use::Call(call) = used else { continue };
            let earlier = &uses[..index];
            if call.name != "MakeGenericType" || constant_instance(earlier).is_none() {
                needs.extend(calls::classify(call));
            }

            if call.owner.name() == MARSHAL && call.name == "GetDelegateForFunctionPointer" {
                let delegate = call.arguments.first().or(last_typeof(earlier));
                if !delegate.is_some_and(|delegate| self.marked_pointers.contains(delegate.name())) {
                    needs.push((JitCause::FunctionPointer, "makes a delegate from a function pointer".into()));
                }
            } else if call.name == ".ctor"
                && let Some(Use::AddressOf(target)) = earlier.last()
                && self.is_handed_over(call.owner.name(), uses)
            {
                let target = target.full_name();
                if !self.marked_callbacks.contains(&target) {
                    needs.push((JitCause::Callback, format!("may hand `{target}` to native code")));
                }
            } else if makes_open_delegate(call, earlier) && self.may_name_virtual(earlier) {
                needs.push((JitCause::OpenDelegate, "may make an open delegate to a virtual method".into()));
            }
        }
        needs
    }

    /// Whether a delegate of this type may reach native code from a method with these `uses`.
    fn is_handed_over(&self, delegate: &str, uses: &[Use]) -> bool {
        let takes_it =
            |call: &Member| self.parameters.get(&call.full_name()).is_some_and(|types| types.contains(delegate));
        self.callback_types.contains(delegate)
            || uses.iter().any(|used| matches!(used, Use::Call(call) if makes_pointer(call) || takes_it(call)))
    }

    /// Goes by the last name that was handed to reflection. A method that Reflection.Emit has made is static.
    fn may_name_virtual(&self, earlier: &[Use]) -> bool {
        for used in earlier.iter().rev() {
            match used {
                Use::Call(call) if call.owner.name().starts_with("System.Reflection.Emit.") => return false,
                Use::Call(call) if call.name == "CreateDelegate" => break,
                Use::Text(name) => return self.is_virtual.get(name) != Some(&false),
                _ => {}
            }
        }
        true
    }
}

fn makes_pointer(call: &Member) -> bool {
    call.owner.name() == MARSHAL && call.name == "GetFunctionPointerForDelegate"
}

/// An open delegate has no target, and takes the instance as its first argument.
fn makes_open_delegate(call: &Member, earlier: &[Use]) -> bool {
    if call.name != "CreateDelegate"
        || !["System.Delegate", "System.Reflection.MethodInfo"].contains(&call.owner.name())
    {
        return false;
    }
    // The overloads that take a name bind to a static method, or to a target.
    if call.takes("System.String") {
        return false;
    }
    let is_delegates_type = |used: &&Use| matches!(used, Use::Call(call) if call.name == "GetTypeFromHandle");
    let after_types = earlier.windows(2).rev().filter(|pair| is_delegates_type(&&pair[0]));
    !call.takes("System.Object") || after_types.take(2).any(|pair| matches!(pair[1], Use::Null))
}

fn last_typeof(uses: &[Use]) -> Option<&Type> {
    uses.iter().rev().find_map(|used| if let Use::TypeOf(found) = used { Some(found) } else { None })
}
