//! What an assembly takes from others, and whether they have it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::code::{Assembly, Member};
use super::metadata::{ASSEMBLY_REF, EXPORTED_TYPE, FIELD, MEMBER_REF, METHOD_DEF, TYPE_DEF, TYPE_REF, Token};
use super::signature::joined;

/// Types by their names, each with the members that are used, like `Add(System.String)`.
pub type Types = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    /// By the simple name of each assembly that it refers to.
    pub imports: BTreeMap<String, Types>,
}

/// What an assembly makes of the types that others ask it for.
#[derive(Default)]
pub struct Lookup {
    /// Those that it forwards, by the assemblies that have them.
    pub elsewhere: BTreeMap<String, Types>,
    /// Like `System.Half` and `System.String.Contains(System.Char)`.
    pub missing: Vec<String>,
}

fn key(member: &Member, table: u8) -> String {
    if table == FIELD {
        member.name.clone()
    } else {
        format!("{}({})", member.name, joined(&member.signature.parameters))
    }
}

fn referenced(assembly: &Assembly) -> Option<BTreeMap<String, Types>> {
    let metadata = &assembly.metadata;
    metadata.rows(ASSEMBLY_REF).map(|row| Some((metadata.text(row, 2)?.into(), Types::new()))).collect()
}

/// The name of a type of another assembly, and that assembly's.
fn foreign<'a>(assembly: &Assembly<'a>, token: Token) -> Option<(String, &'a str)> {
    let (name, scope) = assembly.name_and_scope(token)?;
    Some((name, assembly.metadata.text(scope.filter(|scope| scope.table == ASSEMBLY_REF)?, 2)?))
}

fn type_homes<'a>(assembly: &Assembly<'a>, table: u8) -> HashMap<String, &'a str> {
    assembly.metadata.rows(table).filter_map(|token| foreign(assembly, token)).collect()
}

/// Its name and those of the assemblies that it refers to, without the types.
pub fn identify(bytes: &[u8]) -> Result<Identity> {
    let assembly = Assembly::read(bytes)?;
    let (name, imports) = assembly.name().zip(referenced(&assembly)).context("its metadata is damaged")?;
    Ok(Identity { name: name.into(), imports })
}

/// The same, with all that it takes from each.
pub fn read_imports(bytes: &[u8]) -> Result<Identity> {
    let mut identity = identify(bytes)?;
    let assembly = Assembly::read(bytes)?;
    let homes = type_homes(&assembly, TYPE_REF);
    for (name, home) in &homes {
        identity.imports.entry((*home).into()).or_default().entry(name.clone()).or_default();
    }

    for token in assembly.metadata.rows(MEMBER_REF) {
        let is_field = assembly.metadata.blob(token, 2).is_some_and(|signature| signature.starts_with(&[0x06]));
        if let Some(member) = assembly.member(token)
            && let Some(types) = homes.get(member.owner.name()).and_then(|&home| identity.imports.get_mut(home))
        {
            let table = if is_field { FIELD } else { METHOD_DEF };
            types.entry(member.owner.name().into()).or_default().insert(key(&member, table));
        }
    }
    Ok(identity)
}

pub fn look_up(bytes: &[u8], wanted: &Types) -> Result<Lookup> {
    let assembly = Assembly::read(bytes)?;
    let metadata = &assembly.metadata;
    let defined: HashMap<_, _> =
        metadata.rows(TYPE_DEF).filter_map(|token| Some((assembly.plain_name(token)?, token))).collect();
    let forwarded = type_homes(&assembly, EXPORTED_TYPE);
    let mut lookup = Lookup::default();

    for (name, members) in wanted {
        if let Some(&token) = defined.get(name) {
            let absent = absent_members(&assembly, &defined, token, members.clone());
            lookup.missing.extend(absent.iter().map(|member| format!("{name}.{member}")));
        } else if let Some(&home) = forwarded.get(name) {
            lookup.elsewhere.entry(home.into()).or_default().insert(name.clone(), members.clone());
        } else {
            lookup.missing.push(name.clone());
        }
    }
    Ok(lookup)
}

/// A member may have moved up to a base type. Where that lies in another assembly, it gets the benefit of the doubt.
fn absent_members(
    assembly: &Assembly,
    defined: &HashMap<String, Token>,
    mut owner: Token,
    mut members: BTreeSet<String>,
) -> BTreeSet<String> {
    // A damaged file may derive a type from itself.
    for _ in 0..defined.len() {
        if members.is_empty() {
            break;
        }
        for table in [FIELD, METHOD_DEF] {
            for member in assembly.members_of(owner, table).filter_map(|token| assembly.member(token)) {
                members.remove(&key(&member, table));
            }
        }
        let Some(base) = assembly.metadata.link(owner, 3).and_then(|base| assembly.type_of(base)) else { break };
        match defined.get(base.name()) {
            Some(&token) => owner = token,
            None if ["System.Object", "System.ValueType"].contains(&base.name()) => break,
            None => members.clear(),
        }
    }
    members
}
