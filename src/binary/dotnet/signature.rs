//! Types as signatures encode them (ECMA-335, II.23.2).

use std::fmt;
use std::rc::Rc;

use super::code::Assembly;
use super::metadata::{TYPE_DEF, TYPE_REF, TYPE_SPEC, Token, compressed};

/// A damaged file may nest a type without end.
const DEEPEST: usize = 32;

/// By their codes, from 1.
const PRIMITIVES: [&str; 13] = [
    "Void", "Boolean", "Char", "SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64", "Single",
    "Double",
];

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Type {
    /// The name is like ``Game.Box`1.Lid``. Only a signature says whether it is a value type.
    Named {
        name: Rc<str>,
        is_value: bool,
        arguments: Vec<Type>,
    },
    Array(Box<Type>),
    /// A pointer to one, or a reference.
    Pointer(Box<Type>),
    /// A generic parameter of the type, by its position.
    ClassParameter(usize),
    MethodParameter(usize),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    pub generic_parameters: usize,
    /// A field's type counts as one too.
    pub result: Option<Type>,
    pub parameters: Vec<Type>,
}

impl Type {
    pub fn named(name: &str, is_value: bool) -> Self {
        Self::Named { name: name.into(), is_value, arguments: Vec::new() }
    }

    /// Empty for one that has none of its own.
    pub fn name(&self) -> &str {
        if let Self::Named { name, .. } = self { name } else { "" }
    }

    pub fn arguments(&self) -> &[Self] {
        if let Self::Named { arguments, .. } = self { arguments } else { &[] }
    }

    /// The types that it is made of.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Array(element) | Self::Pointer(element) => std::slice::from_ref(element),
            _ => self.arguments(),
        }
    }

    /// Its own name, and those of its parts at any depth.
    pub fn names(&self) -> Vec<String> {
        let own = Some(self.name().to_owned()).filter(|name| !name.is_empty());
        own.into_iter().chain(self.parts().iter().flat_map(Self::names)).collect()
    }

    pub fn substituted(&self, of_type: &[Self], of_method: &[Self]) -> Self {
        let inner = |part: &Self| part.substituted(of_type, of_method);
        match self {
            Self::Named { name, is_value, arguments } => Self::Named {
                name: name.clone(),
                is_value: *is_value,
                arguments: arguments.iter().map(inner).collect(),
            },
            Self::Array(element) => Self::Array(inner(element).into()),
            Self::Pointer(element) => Self::Pointer(inner(element).into()),
            Self::ClassParameter(index) => of_type.get(*index).unwrap_or(self).clone(),
            Self::MethodParameter(index) => of_method.get(*index).unwrap_or(self).clone(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { name, arguments, .. } if arguments.is_empty() => f.write_str(name),
            Self::Named { name, arguments, .. } => write!(f, "{name}<{}>", joined(arguments)),
            Self::Array(element) => write!(f, "{element}[]"),
            Self::Pointer(element) => write!(f, "{element}&"),
            Self::ClassParameter(index) => write!(f, "!{index}"),
            Self::MethodParameter(index) => write!(f, "!!{index}"),
        }
    }
}

pub fn joined(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(",")
}

pub struct Reader<'a> {
    assembly: &'a Assembly<'a>,
    bytes: &'a [u8],
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(assembly: &'a Assembly<'a>, bytes: &'a [u8]) -> Self {
        Self { assembly, bytes, depth: 0 }
    }

    fn number(&mut self) -> Option<usize> {
        compressed(&mut self.bytes)
    }

    fn types(&mut self, count: usize) -> Option<Vec<Type>> {
        (0..count).map(|_| self.one_type()).collect()
    }

    /// That of a method or a field.
    pub fn signature(&mut self) -> Option<Signature> {
        const FIELD: u8 = 0x06;
        const IS_GENERIC: u8 = 0x10;
        let convention = *self.bytes.split_off_first()?;
        if convention == FIELD {
            return Some(Signature { result: Some(self.one_type()?), ..Signature::default() });
        }
        let generic_parameters = if convention & IS_GENERIC != 0 { self.number()? } else { 0 };
        let count = self.number()?;
        Some(Signature { generic_parameters, result: Some(self.one_type()?), parameters: self.types(count)? })
    }

    /// The locals of a method, or the type arguments of a call.
    pub fn list(&mut self) -> Option<Vec<Type>> {
        self.bytes.split_off_first()?;
        let count = self.number()?;
        self.types(count)
    }

    pub fn one_type(&mut self) -> Option<Type> {
        if self.depth == DEEPEST {
            return None;
        }
        self.depth += 1;
        let found = self.element();
        self.depth -= 1;
        found
    }

    fn element(&mut self) -> Option<Type> {
        let system = |name: &str, is_value| Type::named(&format!("System.{name}"), is_value);
        Some(match *self.bytes.split_off_first()? {
            code @ 0x01..=0x0d => system(PRIMITIVES[usize::from(code) - 1], true),
            0x0e => system("String", false),
            0x0f | 0x10 => Type::Pointer(self.one_type()?.into()),
            code @ (0x11 | 0x12) => {
                let coded = self.number()?;
                let token = Token { table: *[TYPE_DEF, TYPE_REF, TYPE_SPEC].get(coded & 3)?, row: coded >> 2 };
                Type::named(&self.assembly.plain_name(token)?, code == 0x11)
            }
            0x13 => Type::ClassParameter(self.number()?),
            0x14 => {
                let element = self.one_type()?;
                self.skip_shape()?;
                Type::Array(element.into())
            }
            0x15 => {
                let Type::Named { name, is_value, .. } = self.one_type()? else { return None };
                let count = self.number()?;
                Type::Named { name, is_value, arguments: self.types(count)? }
            }
            0x16 => system("TypedReference", true),
            0x18 => system("IntPtr", true),
            0x19 => system("UIntPtr", true),
            0x1b => {
                self.signature()?;
                system("IntPtr", true)
            }
            0x1c => system("Object", false),
            0x1d => Type::Array(self.one_type()?.into()),
            0x1e => Type::MethodParameter(self.number()?),
            // A modifier.
            0x1f | 0x20 => {
                self.number()?;
                self.one_type()?
            }
            // The start of variable arguments, and a pinned local.
            0x41 | 0x45 => self.one_type()?,
            _ => return None,
        })
    }

    /// An array's rank, its sizes and its lower bounds.
    fn skip_shape(&mut self) -> Option<()> {
        self.number()?;
        for _ in 0..2 {
            for _ in 0..self.number()? {
                self.number()?;
            }
        }
        Some(())
    }
}
