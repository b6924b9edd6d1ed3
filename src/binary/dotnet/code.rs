//! The types and members of an assembly by their names, and what each method's IL refers to.

use std::collections::HashMap;

use anyhow::Result;

use super::il::{self, Body};
use super::metadata::{
    ASSEMBLY, CUSTOM_ATTRIBUTE, EXPORTED_TYPE, FIELD, MEMBER_REF, METHOD_DEF, METHOD_SPEC, Metadata, NESTED_CLASS,
    STANDALONE_SIG, TYPE_DEF, TYPE_REF, TYPE_SPEC, Token, USER_STRING,
};
use super::signature::{Reader, Signature, Type};

/// A damaged file may nest a type in itself.
const DEEPEST_NESTING: usize = 16;

/// A method or a field.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Member {
    pub owner: Type,
    pub name: String,
    /// Its own type arguments.
    pub arguments: Vec<Type>,
    pub signature: Signature,
}

impl Member {
    /// Like `Game.Rules.Duel.Start`, with the types that its own is nested in, and without any type arguments.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.owner.name(), self.name)
    }

    /// Whether a parameter is of the type with this name.
    pub fn takes(&self, name: &str) -> bool {
        self.signature.parameters.iter().any(|parameter| parameter.name() == name)
    }
}

pub enum Use {
    /// Also of a constructor.
    Call(Member),
    AddressOf(Member),
    /// `typeof`.
    TypeOf(Type),
    Text(String),
    Null,
}

pub struct Assembly<'a> {
    pub metadata: Metadata<'a>,
    /// For each type: its first field and its first method.
    members: Vec<[usize; 2]>,
    enclosing: HashMap<Token, Token>,
}

impl<'a> Assembly<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let metadata = Metadata::read(bytes)?;
        let first_members = |row| [4, 5].map(|column| metadata.link(row, column).map_or(0, |member| member.row));
        let nesting = |row| metadata.link(row, 0).zip(metadata.link(row, 1));
        let members = metadata.rows(TYPE_DEF).map(first_members).collect();
        Ok(Self { members, enclosing: metadata.rows(NESTED_CLASS).filter_map(nesting).collect(), metadata })
    }

    pub fn name(&self) -> Option<&'a str> {
        self.metadata.text(self.metadata.rows(ASSEMBLY).next()?, 2)
    }

    pub fn methods(&self) -> impl Iterator<Item = Token> + use<> {
        self.metadata.rows(METHOD_DEF)
    }

    /// The fields or the methods of a type that it defines, by their table.
    pub fn members_of(&self, owner: Token, table: u8) -> impl Iterator<Item = Token> + use<> {
        let column = usize::from(table == METHOD_DEF);
        let count = self.metadata.rows(table).count();
        let first = |index: usize| self.members.get(index).map_or(count + 1, |first| first[column].min(count + 1));
        (first(owner.row.wrapping_sub(1))..first(owner.row)).map(move |row| Token { table, row })
    }

    /// That of a type which is defined, referred to or forwarded, and the row in which its outermost type is found.
    pub fn name_and_scope(&self, mut token: Token) -> Option<(String, Option<Token>)> {
        let mut parts = Vec::new();
        for _ in 0..DEEPEST_NESTING {
            let outer = match token.table {
                TYPE_DEF => self.enclosing.get(&token).copied(),
                TYPE_REF => self.metadata.link(token, 0),
                EXPORTED_TYPE => self.metadata.link(token, 3),
                _ => return None,
            };
            parts.extend([self.metadata.text(token, 1)?, self.metadata.text(token, 2)?]);
            match outer {
                Some(outer) if outer.table == token.table => token = outer,
                scope => {
                    parts.retain(|part| !part.is_empty());
                    parts.reverse();
                    return Some((parts.join("."), scope));
                }
            }
        }
        None
    }

    pub fn plain_name(&self, token: Token) -> Option<String> {
        Some(self.name_and_scope(token)?.0)
    }

    /// A type with no arguments is given as a class, whatever it is.
    pub fn type_of(&self, token: Token) -> Option<Type> {
        if token.table == TYPE_SPEC {
            return Reader::new(self, self.metadata.blob(token, 0)?).one_type();
        }
        Some(Type::named(&self.plain_name(token)?, false))
    }

    fn owner(&self, member: Token) -> Token {
        let column = usize::from(member.table == METHOD_DEF);
        Token { table: TYPE_DEF, row: self.members.partition_point(|first| first[column] <= member.row) }
    }

    pub fn member(&self, token: Token) -> Option<Member> {
        let (token, arguments) = match token.table {
            METHOD_SPEC => (self.metadata.link(token, 0)?, Reader::new(self, self.metadata.blob(token, 1)?).list()?),
            _ => (token, Vec::new()),
        };
        let owner = match token.table {
            METHOD_DEF | FIELD => self.owner(token),
            MEMBER_REF => self.metadata.link(token, 0)?,
            _ => return None,
        };
        // In all three tables, the name and the signature are the second and third columns.
        let signature = self.metadata.blob(token, 2).and_then(|bytes| Reader::new(self, bytes).signature());
        Some(Member {
            owner: self.type_of(owner)?,
            name: self.metadata.text(token, 1)?.into(),
            arguments,
            signature: signature.unwrap_or_default(),
        })
    }

    fn has_flag(&self, method: Token, flag: u64) -> bool {
        self.metadata.cell(method, 0).is_some_and(|cell| cell >> 48 & flag != 0)
    }

    pub fn is_pinvoke(&self, method: Token) -> bool {
        self.has_flag(method, 0x2000)
    }

    pub fn is_virtual(&self, method: Token) -> bool {
        self.has_flag(method, 0x40)
    }

    /// Those that each instance of their type has.
    pub fn instance_fields(&self) -> impl Iterator<Item = Member> {
        const IS_STATIC: u64 = 0x10;
        let is_static = |field: &Token| self.metadata.cell(*field, 0).is_none_or(|flags| flags & IS_STATIC != 0);
        self.metadata.rows(FIELD).filter(move |field| !is_static(field)).filter_map(|field| self.member(field))
    }

    /// The full names of the methods and types that have an attribute of this name, from any namespace.
    pub fn marked(&self, attribute: &str) -> Vec<String> {
        self.metadata.rows(CUSTOM_ATTRIBUTE).filter_map(|row| self.attribute_target(row, attribute)).collect()
    }

    fn attribute_target(&self, row: Token, attribute: &str) -> Option<String> {
        let constructor = self.member(self.metadata.link(row, 1)?)?;
        if constructor.owner.name().rsplit('.').next() != Some(attribute) {
            return None;
        }
        let target = self.metadata.link(row, 0)?;
        if target.table == METHOD_DEF { Some(self.member(target)?.full_name()) } else { self.plain_name(target) }
    }

    /// Empty for a method that has none.
    pub fn body(&self, method: Token) -> Body<'a> {
        let address = self.metadata.cell(method, 0).map_or(0, |cell| cell as u32);
        self.metadata.at_address(address).and_then(Body::read).unwrap_or_default()
    }

    pub fn locals(&self, body: &Body) -> Vec<Type> {
        let bytes =
            body.locals.filter(|token| token.table == STANDALONE_SIG).and_then(|token| self.metadata.blob(token, 0));
        bytes.and_then(|bytes| Reader::new(self, bytes).list()).unwrap_or_default()
    }

    /// In the order of its instructions.
    pub fn uses(&self, method: Token) -> Vec<Use> {
        let used = |(opcode, token): (u16, Option<Token>)| match (opcode, token) {
            (il::CALL | il::CALLVIRT | il::NEWOBJ, Some(token)) => self.member(token).map(Use::Call),
            (il::LDFTN | il::LDVIRTFTN, Some(token)) => self.member(token).map(Use::AddressOf),
            (il::LDTOKEN, Some(token)) => self.type_of(token).map(Use::TypeOf),
            (il::LDSTR, Some(Token { table: USER_STRING, row })) => self.metadata.user_string(row).map(Use::Text),
            (il::LDNULL, _) => Some(Use::Null),
            _ => None,
        };
        self.body(method).instructions().filter_map(used).collect()
    }
}
