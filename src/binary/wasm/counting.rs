//! A copy of a module that counts the instructions which each of its functions runs.
//!
//! All that it needs is added at the ends of the module's lists, so no index changes, and it uses no feature that the
//! first version of wasm lacks. Each function has a global. Where it can, it counts in a local first, which costs less.

use anyhow::{Context, Result};
use wasmparser::{BinaryReader, CompositeInnerType, FunctionBody, Operator, Parser, Payload, TypeRef};

/// The names of two exported functions. The first gives the count of the function with an index, or -1 past the last.
pub const COUNT_OF: &str = "handheld.count";
const TOTAL: &str = "handheld.total";

const TYPES: u8 = 1;
const FUNCTIONS: u8 = 3;
const GLOBALS: u8 = 6;
const EXPORTS: u8 = 7;
const CODE: u8 = 10;
const SECTION_ORDER: [u8; 13] = [1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, 10, 11];

const IF: u8 = 0x04;
const ELSE: u8 = 0x05;
const END: u8 = 0x0b;
const LOCAL_GET: u8 = 0x20;
const LOCAL_SET: u8 = 0x21;
const GLOBAL_GET: u8 = 0x23;
const GLOBAL_SET: u8 = 0x24;
const I32_CONST: u8 = 0x41;
const I64_CONST: u8 = 0x42;
const I32_LT_U: u8 = 0x49;
const I64_ADD: u8 = 0x7c;
const F64_CONVERT_I64_S: u8 = 0xb9;
const FUNCTION_TYPE: u8 = 0x60;
const I32: u8 = 0x7f;
const I64: u8 = 0x7e;
const F64: u8 = 0x7c;

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn number(&mut self, number: usize) -> &mut Self {
        leb128::write::unsigned(&mut self.0, number as u64).expect("a vector takes any bytes");
        self
    }

    fn with_index(&mut self, opcode: u8, index: usize) -> &mut Self {
        self.bytes(&[opcode]).number(index)
    }

    fn constant(&mut self, opcode: u8, value: i64) -> &mut Self {
        self.0.push(opcode);
        leb128::write::signed(&mut self.0, value).expect("a vector takes any bytes");
        self
    }

    fn with_length(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len()).bytes(bytes)
    }
}

/// Instructions that run together or not at all.
#[derive(Default)]
struct Stretch {
    start: usize,
    count: i64,
    /// Whether the function may be left in it, so that its count has to be in the global.
    may_leave: bool,
}

fn stretches(body: &FunctionBody) -> Result<Vec<Stretch>> {
    let mut operators = body.get_operators_reader()?;
    let mut all = vec![Stretch { start: operators.original_position() as usize, ..Stretch::default() }];
    let mut depth = 0;
    while !operators.eof() {
        use Operator::*;
        let operator = operators.read()?;
        let current = all.last_mut().expect("there is one from the start");
        if !matches!(operator, Block { .. } | Loop { .. } | Else | End | Nop) {
            current.count += 1;
        }
        current.may_leave |= match &operator {
            Br { relative_depth } | BrIf { relative_depth } => *relative_depth == depth,
            BrTable { targets } => {
                targets.default() == depth || targets.targets().flatten().any(|target| target == depth)
            }
            End => depth == 0,
            Call { .. } | CallIndirect { .. } | CallRef { .. } | Return | Unreachable => true,
            ReturnCall { .. } | ReturnCallIndirect { .. } | Throw { .. } | Rethrow { .. } | ThrowRef => true,
            _ => false,
        };
        match operator {
            Block { .. } | Loop { .. } | If { .. } | Try { .. } | TryTable { .. } => depth += 1,
            End | Delegate { .. } => depth = depth.saturating_sub(1),
            _ => {}
        }
        let is_entered_after = matches!(
            operator,
            Loop { .. } | If { .. } | Else | End | BrIf { .. } | Catch { .. } | CatchAll | Delegate { .. }
        );
        if is_entered_after && !operators.eof() {
            all.push(Stretch { start: operators.original_position() as usize, ..Stretch::default() });
        }
    }
    Ok(all)
}

fn counting_body(module: &[u8], body: &FunctionBody, parameters: usize, global: usize) -> Result<Vec<u8>> {
    let mut locals = body.get_locals_reader()?;
    let (groups, first_group) = (locals.get_count() as usize, locals.original_position() as usize);
    let mut local = parameters;
    for _ in 0..groups {
        local += locals.read()?.0 as usize;
    }

    let stretches = stretches(body)?;
    let mut code = Writer::default();
    code.number(groups + 1).bytes(&module[first_group..stretches[0].start]).bytes(&[1, I64]);
    let ends = stretches.iter().skip(1).map(|next| next.start).chain([body.range().end as usize]);
    for (index, (stretch, end)) in stretches.iter().zip(ends).enumerate() {
        if stretch.may_leave {
            code.with_index(GLOBAL_GET, global).constant(I64_CONST, stretch.count).bytes(&[I64_ADD]);
            if index > 0 {
                code.with_index(LOCAL_GET, local).bytes(&[I64_ADD]).constant(I64_CONST, 0).with_index(LOCAL_SET, local);
            }
            code.with_index(GLOBAL_SET, global);
        } else if stretch.count > 0 {
            code.with_index(LOCAL_GET, local)
                .constant(I64_CONST, stretch.count)
                .bytes(&[I64_ADD])
                .with_index(LOCAL_SET, local);
        }
        code.bytes(&module[stretch.start..end]);
    }
    Ok(code.0)
}

/// Finds a function's count by halving the range of indices. `count` pushes it, as an `i64`.
fn choose(code: &mut Writer, indices: std::ops::Range<usize>, count: &impl Fn(&mut Writer, usize)) {
    if indices.len() == 1 {
        return count(code, indices.start);
    }
    let middle = indices.start + indices.len() / 2;
    code.with_index(LOCAL_GET, 0).constant(I32_CONST, middle as i64).bytes(&[I32_LT_U, IF, I64]);
    choose(code, indices.start..middle, count);
    code.bytes(&[ELSE]);
    choose(code, middle..indices.end, count);
    code.bytes(&[END]);
}

#[derive(Default)]
struct Parts<'a> {
    /// Each with its id and its contents.
    sections: Vec<(u8, Vec<u8>)>,
    /// By type, how many parameters it has.
    parameters: Vec<usize>,
    imported_functions: usize,
    globals: usize,
    function_types: Vec<u32>,
    bodies: Vec<FunctionBody<'a>>,
}

impl<'a> Parts<'a> {
    fn read(module: &'a [u8]) -> Result<Self> {
        let mut parts = Self::default();
        for payload in Parser::new(0).parse_all(module) {
            let payload = payload?;
            if let Some((id, range)) = payload.as_section() {
                let contents =
                    module.get(range.start as usize..range.end as usize).context("a section is cut short")?;
                parts.sections.push((id, contents.into()));
            }
            match payload {
                Payload::TypeSection(groups) => {
                    for group in groups {
                        parts.parameters.extend(group?.types().map(|each| match &each.composite_type.inner {
                            CompositeInnerType::Func(function) => function.params().len(),
                            _ => 0,
                        }));
                    }
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        match import?.ty {
                            TypeRef::Func(_) => parts.imported_functions += 1,
                            TypeRef::Global(_) => parts.globals += 1,
                            _ => {}
                        }
                    }
                }
                Payload::FunctionSection(types) => {
                    parts.function_types = types.into_iter().collect::<Result<_, _>>()?
                }
                Payload::GlobalSection(globals) => parts.globals += globals.count() as usize,
                Payload::CodeSectionEntry(body) => parts.bodies.push(body),
                _ => {}
            }
        }
        Ok(parts)
    }

    /// Adds entries to a section, which it makes if there is none.
    fn append(&mut self, id: u8, count: usize, entries: &[u8]) -> Result<()> {
        let rank = |id| SECTION_ORDER.iter().position(|&known| known == id);
        let index = self.sections.iter().position(|&(other, _)| rank(other) >= rank(id)).unwrap_or(self.sections.len());
        if self.sections.get(index).is_none_or(|&(other, _)| other != id) {
            self.sections.insert(index, (id, vec![0]));
        }
        let old = &self.sections[index].1;
        let mut reader = BinaryReader::new(old, 0);
        let mut new = Writer::default();
        new.number(reader.read_var_u32()? as usize + count).bytes(&old[reader.current_position()..]).bytes(entries);
        self.sections[index].1 = new.0;
        Ok(())
    }
}

pub fn counting(module: &[u8]) -> Result<Vec<u8>> {
    let mut parts = Parts::read(module)?;
    let (imported, defined, first_global) = (parts.imported_functions, parts.bodies.len(), parts.globals);
    let mut code = Writer::default();
    for (index, (body, &kind)) in parts.bodies.iter().zip(&parts.function_types).enumerate() {
        let parameters = *parts.parameters.get(kind as usize).context("a function has no type")?;
        code.with_length(&counting_body(module, body, parameters, first_global + index)?);
    }

    let [mut count_of, mut total] = [(); 2].map(|()| Writer(vec![0]));
    choose(&mut count_of, 0..imported + defined + 1, &|code, index| {
        match index.checked_sub(imported) {
            None => code.constant(I64_CONST, 0),
            Some(own) if own < defined => code.with_index(GLOBAL_GET, first_global + own),
            Some(_) => code.constant(I64_CONST, -1),
        };
    });
    total.constant(I64_CONST, 0);
    for index in 0..defined {
        total.with_index(GLOBAL_GET, first_global + index).bytes(&[I64_ADD]);
    }

    let (mut functions, mut exports) = (Writer::default(), Writer::default());
    for (index, (name, mut body)) in [(COUNT_OF, count_of), (TOTAL, total)].into_iter().enumerate() {
        code.with_length(&body.bytes(&[F64_CONVERT_I64_S, END]).0);
        functions.number(parts.parameters.len() + index);
        exports.with_length(name.as_bytes()).with_index(0, imported + defined + index);
    }
    parts.sections.retain(|&(id, _)| id != CODE);
    parts.append(TYPES, 2, &[FUNCTION_TYPE, 1, I32, 1, F64, FUNCTION_TYPE, 0, 1, F64])?;
    parts.append(FUNCTIONS, 2, &functions.0)?;
    parts.append(GLOBALS, defined, &[I64, 1, I64_CONST, 0, END].repeat(defined))?;
    parts.append(EXPORTS, 2, &exports.0)?;
    parts.append(CODE, defined + 2, &code.0)?;

    // Custom sections such as the names have to come after the code.
    parts
        .sections
        .sort_by_key(|(id, contents)| *id == 0 && !contents.get(1..).is_some_and(|name| name.starts_with(b"dylink")));
    let mut whole = Writer(module[..8].into());
    for (id, contents) in &parts.sections {
        whole.bytes(&[*id]).with_length(contents);
    }
    Ok(whole.0)
}

#[cfg(test)]
mod tests {
    use wasmi::{Engine, Instance, Module, Store};

    use super::*;

    #[test]
    fn a_loop_counts_for_each_turn_and_an_early_way_out_loses_nothing() {
        // f(n): loop { n -= 1; leave the function if n == 0; continue }
        let body = [0, 0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x45, 0x0d, 1, 0x0c, 0, END, END];
        let mut module = Writer(b"\0asm\x01\0\0\0".into());
        module.bytes(&[TYPES]).with_length(&[1, FUNCTION_TYPE, 1, I32, 0]).bytes(&[FUNCTIONS]).with_length(&[1, 0]);
        module.bytes(&[EXPORTS]).with_length(&[1, 1, b'f', 0, 0]);
        module.bytes(&[CODE]).with_length(&Writer(vec![1]).with_length(&body).0);

        let mut store = Store::new(&Engine::default(), ());
        let module = Module::new(store.engine(), counting(&module.0).unwrap()).unwrap();
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        instance.get_typed_func::<i32, ()>(&store, "f").unwrap().call(&mut store, 100).unwrap();
        let count_of = instance.get_typed_func::<i32, f64>(&store, COUNT_OF).unwrap();
        let counts = [0, 1].map(|index| count_of.call(&mut store, index).unwrap());
        assert_eq!(counts, [100.0 * 6.0 + 99.0, -1.0]);
    }
}
