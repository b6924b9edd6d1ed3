//! The generic types and methods over value types that a compiler sees in some assemblies, and so makes code for.
//!
//! All classes share one copy of the code, so each is written `_`, as in ``Dictionary`2<_,Game.Card>``. A method is like
//! ``Game.Deck`1<_>::Draw<Game.Card>``. Every method counts as reached, unless it is generic and nothing instantiates it.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, ensure};

use super::code::{Assembly, Member, Use};
use super::metadata::{FIELD, INTERFACE_IMPL, METHOD_DEF, TYPE_DEF, Token};
use super::signature::{Type, joined};

/// A generic method may call itself with ever larger types. NativeAOT cuts that off too.
const DEEPEST: usize = 6;
const MOST_INSTANCES: usize = 1_000_000;
/// `typeof` does not say whether it has a value type, so both are tried for each of at most this many.
const MOST_GUESSES: usize = 8;

/// A row in one of the assemblies, by that one's index.
type Row = (usize, Token);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Instance {
    method: Row,
    of_type: Vec<Type>,
    of_method: Vec<Type>,
}

struct Search<'a> {
    assemblies: &'a [Assembly<'a>],
    types: HashMap<String, Vec<Row>>,
    /// The generic methods, by their names without any interface's.
    methods: HashMap<String, Vec<(Row, Member)>>,
    interfaces: HashMap<Row, Vec<Type>>,
    seen: HashSet<String>,
    instances: HashSet<Instance>,
    pending: Vec<Instance>,
}

pub fn instantiated(assemblies: &[Assembly]) -> Result<BTreeSet<String>> {
    let mut search = Search::new(assemblies);
    for (index, assembly) in assemblies.iter().enumerate() {
        for token in assembly.metadata.rows(TYPE_DEF) {
            search.enter_type((index, token), &[]);
        }
    }
    while let Some(instance) = search.pending.pop() {
        ensure!(search.instances.len() <= MOST_INSTANCES, "it instantiates over {MOST_INSTANCES} generic methods");
        search.walk(&instance);
    }
    Ok(search.seen.into_iter().collect())
}

fn shared() -> Type {
    Type::named("_", false)
}

/// Nothing, if a generic parameter is left in it, or it is too deep.
fn canonical(types: &[Type], depth: usize) -> Option<Vec<Type>> {
    let one = |each: &Type| match each {
        Type::Named { name, is_value: true, arguments } if depth < DEEPEST => {
            Some(Type::Named { name: name.clone(), is_value: true, arguments: canonical(arguments, depth + 1)? })
        }
        Type::Named { is_value: true, .. } | Type::ClassParameter(_) | Type::MethodParameter(_) => None,
        _ => Some(shared()),
    };
    types.iter().map(one).collect()
}

fn arity(name: &str) -> usize {
    name.split('.').filter_map(|part| part.rsplit_once('`')?.1.parse::<u16>().ok()).map(usize::from).sum()
}

fn with_arguments(name: &str, arguments: &[Type]) -> Type {
    Type::Named { name: name.into(), is_value: false, arguments: arguments.into() }
}

/// For `typeof(Box<>).MakeGenericType(typeof(A), typeof(B))`, which compilers understand: the name, and the arguments.
/// `earlier` are the uses before the call.
pub fn constant_instance(earlier: &[Use]) -> Option<(&str, Vec<&Type>)> {
    let mut arguments = Vec::new();
    for used in earlier.iter().rev() {
        match used {
            Use::TypeOf(open) if open.arguments().is_empty() && arity(open.name()) > 0 => {
                arguments.reverse();
                return if arity(open.name()) == arguments.len() { Some((open.name(), arguments)) } else { None };
            }
            Use::TypeOf(argument) => arguments.push(argument),
            Use::Call(call) if call.name == "GetTypeFromHandle" => {}
            _ => break,
        }
    }
    None
}

impl<'a> Search<'a> {
    fn new(assemblies: &'a [Assembly<'a>]) -> Self {
        let mut search = Self {
            assemblies,
            types: HashMap::new(),
            methods: HashMap::new(),
            interfaces: HashMap::new(),
            seen: HashSet::new(),
            instances: HashSet::new(),
            pending: Vec::new(),
        };
        for (index, assembly) in assemblies.iter().enumerate() {
            let metadata = &assembly.metadata;
            for token in metadata.rows(TYPE_DEF) {
                search.types.entry(assembly.plain_name(token).unwrap_or_default()).or_default().push((index, token));
            }
            for token in assembly.methods() {
                if let Some(method) = assembly.member(token).filter(|method| method.signature.generic_parameters > 0) {
                    let name = method.name.rsplit('.').next().unwrap_or_default();
                    search.methods.entry(name.into()).or_default().push(((index, token), method));
                }
            }
            for row in metadata.rows(INTERFACE_IMPL) {
                let interface = metadata.link(row, 1).and_then(|token| assembly.type_of(token));
                if let Some(owner) = metadata.link(row, 0) {
                    search.interfaces.entry((index, owner)).or_default().extend(interface);
                }
            }
        }
        search
    }

    fn enter_method(&mut self, instance: Instance) {
        if self.instances.insert(instance.clone()) {
            self.pending.push(instance);
        }
    }

    /// Where parameters are left open, only what does not depend on them is noted.
    fn enter_type(&mut self, (index, token): Row, arguments: &[Type]) {
        let assembly = &self.assemblies[index];
        let mut related = self.interfaces.get(&(index, token)).cloned().unwrap_or_default();
        related.extend(assembly.metadata.link(token, 3).and_then(|base| assembly.type_of(base)));
        related.extend(assembly.members_of(token, FIELD).filter_map(|field| assembly.member(field)?.signature.result));
        for each in related {
            self.note_type(&each.substituted(arguments, &[]));
        }
        for method in assembly.members_of(token, METHOD_DEF) {
            self.enter_method(Instance { method: (index, method), of_type: arguments.into(), of_method: Vec::new() });
        }
    }

    fn note_type(&mut self, noted: &Type) {
        for part in noted.parts() {
            self.note_type(part);
        }
        if !noted.arguments().is_empty()
            && let Some(arguments) = canonical(noted.arguments(), 0)
            && self.seen.insert(with_arguments(noted.name(), &arguments).to_string())
        {
            for row in self.types.get(noted.name()).cloned().unwrap_or_default() {
                self.enter_type(row, &arguments);
            }
        }
    }

    fn note_member(&mut self, member: &Member, within: &Instance) {
        let close = |each: &Type| each.substituted(&within.of_type, &within.of_method);
        let owner = close(&member.owner);
        let arguments: Vec<_> = member.arguments.iter().map(close).collect();
        for each in arguments.iter().chain([&owner]) {
            self.note_type(each);
        }
        for each in member.signature.parameters.iter().chain(&member.signature.result) {
            self.note_type(&each.substituted(owner.arguments(), &arguments));
        }

        if let Some((of_type, of_method)) = canonical(owner.arguments(), 0).zip(canonical(&arguments, 0))
            && !of_method.is_empty()
            && self.note_generic_method(owner.name(), &of_type, &member.name, &of_method)
        {
            self.enter_generic_method(member, of_type, of_method);
        }
    }

    /// Says whether it is new.
    fn note_generic_method(&mut self, owner: &str, of_type: &[Type], name: &str, of_method: &[Type]) -> bool {
        self.seen.insert(format!("{}::{name}<{}>", with_arguments(owner, of_type), joined(of_method)))
    }

    /// A call of a virtual method stands for one of each method that may override it.
    fn enter_generic_method(&mut self, called: &Member, of_type: Vec<Type>, of_method: Vec<Type>) {
        let mut candidates = self.methods.get(&called.name).cloned().unwrap_or_default();
        candidates.retain(|(_, method)| method.signature.generic_parameters == of_method.len());
        let is_virtual = |(index, token): Row| self.assemblies[index].is_virtual(token);
        let (own, others): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|(_, method)| method.owner.name() == called.owner.name());
        let may_be_overridden = own.is_empty() || own.iter().any(|(row, _)| is_virtual(*row));
        let overrides = others.into_iter().filter(|(row, _)| may_be_overridden && is_virtual(*row));

        for (row, method) in own.into_iter().chain(overrides).collect::<Vec<_>>() {
            let count = arity(method.owner.name());
            let of_type = if count == of_type.len() { of_type.clone() } else { vec![shared(); count] };
            self.note_generic_method(method.owner.name(), &of_type, &method.name, &of_method);
            self.enter_method(Instance { method: row, of_type, of_method: of_method.clone() });
        }
    }

    fn walk(&mut self, instance: &Instance) {
        let (index, token) = instance.method;
        let assembly = &self.assemblies[index];
        let body = assembly.body(token);
        let mut types = assembly.locals(&body);
        if let Some(Member { signature, .. }) = assembly.member(token) {
            types.extend(signature.parameters.into_iter().chain(signature.result));
        }

        let mut makes_types = false;
        for operand in body.instructions().filter_map(|(_, operand)| operand) {
            if let Some(member) = assembly.member(operand) {
                makes_types |= member.name == "MakeGenericType";
                self.note_member(&member, instance);
            } else {
                types.extend(assembly.type_of(operand));
            }
        }
        if makes_types {
            types.extend(constant_instances(&assembly.uses(token)));
        }
        for each in types {
            self.note_type(&each.substituted(&instance.of_type, &instance.of_method));
        }
    }
}

fn constant_instances(uses: &[Use]) -> Vec<Type> {
    let mut types = Vec::new();
    for (index, used) in uses.iter().enumerate() {
        if matches!(used, Use::Call(call) if call.name == "MakeGenericType")
            && let Some((name, arguments)) = constant_instance(&uses[..index])
            && arguments.len() <= MOST_GUESSES
        {
            for values in 0..1 << arguments.len() {
                let guess = |(position, &argument): (usize, &&Type)| {
                    let is_unknown = !argument.name().is_empty() && argument.arguments().is_empty();
                    if is_unknown {
                        Type::named(argument.name(), values >> position & 1 == 1)
                    } else {
                        argument.clone()
                    }
                };
                types.push(with_arguments(name, &arguments.iter().enumerate().map(guess).collect::<Vec<_>>()));
            }
        }
    }
    types
}
