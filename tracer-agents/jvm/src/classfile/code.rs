//! Adds probes to one `Code` attribute (§4.7.3). In Java's terms the method becomes:
//!
//! ```text
//! Object token = Probe.enter(id);
//! try {
//!     the body, with Probe.exit(token) before each return
//!     and Probe.caught(token) at the start of each catch block
//! } catch (any) { Probe.thrown(token); throw; }
//! ```

use std::ops::Range;

use super::{
    Error, Method, Result,
    bytes::{Reader, Writer},
    creations::{self, Creations, Sites},
    frames::{self, Frame, Type},
    instructions::{self, Instruction, on_local, op, with_operand},
    pool::Pool,
};

const TAKES_TOKEN: &str = "(Ljava/lang/Object;)V";
const ENTER: &str = "(I)Ljava/lang/Object;";
const ENTER_HOOK: &str =
    "(ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;";
const EXIT_HOOK: &str = "(Ljava/lang/Object;Ljava/lang/Object;)V";
/// From Java 6 a class may have stack map frames.
const FIRST_VERSION_WITH_FRAMES: u16 = 50;
/// Java 26.
const LAST_KNOWN_VERSION: u16 = 70;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A traced method, by its function's id.
    Call(u32),
    /// The same, and it opens a flow.
    Root(u32),
    /// A hooked method, by its index among the hooks' sites.
    Hook(u32),
}

pub struct Owner<'a> {
    pub this_class: u16,
    pub version: u16,
    /// The internal name of the `Probe` class.
    pub helper: &'a str,
}

struct Handler {
    covers: Range<u16>,
    start: u16,
    /// 0 catches everything.
    class: u16,
}

struct Attribute<'a> {
    name_index: u16,
    name: &'a [u8],
    body: &'a [u8],
}

struct Code<'a> {
    max_stack: u16,
    max_locals: u16,
    length: usize,
    instructions: Vec<Instruction<'a>>,
    handlers: Vec<Handler>,
    attributes: Vec<Attribute<'a>>,
}

impl<'a> Code<'a> {
    fn parse(body: &'a [u8], pool: &Pool<'a>) -> Result<Self> {
        let mut reader = Reader::new(body);
        let (max_stack, max_locals) = (reader.u16()?, reader.u16()?);
        let length = reader.u32()? as usize;
        let instructions = instructions::parse(reader.take(length)?)?;
        let mut handlers = Vec::new();
        for _ in 0..reader.u16()? {
            let covers = reader.u16()?..reader.u16()?;
            handlers.push(Handler { covers, start: reader.u16()?, class: reader.u16()? });
        }
        let mut attributes = Vec::new();
        for _ in 0..reader.u16()? {
            let (name_index, length) = (reader.u16()?, reader.u32()?);
            let (name, body) = (pool.utf8(name_index)?, reader.take(length as usize)?);
            attributes.push(Attribute { name_index, name, body });
        }
        Ok(Self { max_stack, max_locals, length, instructions, handlers, attributes })
    }

    fn attribute(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|found| found.body)
    }

    /// The offsets at which lines start, each with its number.
    fn lines(&self) -> impl Iterator<Item = (usize, u32)> {
        let table = self.attribute(b"LineNumberTable").and_then(|table| table.get(2..));
        table.unwrap_or_default().as_chunks().0.iter().map(|&[a, b, c, d]| {
            (u16::from_be_bytes([a, b]).into(), u16::from_be_bytes([c, d]).into())
        })
    }

    fn line_at(&self, offset: usize) -> Option<u32> {
        self.lines().filter(|&(start, _)| start <= offset).max().map(|(_, line)| line)
    }

    /// The offset of a constructor's `super(…)` or `this(…)`, if exactly one call divides the
    /// code in two. Groovy's constructors, for one, have several.
    fn initialising_call(&self, frames: &[Frame], pool: &Pool) -> Option<usize> {
        let mut unconstructed = 0;
        let mut found = None;
        for instruction in &self.instructions {
            match (instruction.opcode, instruction.operands) {
                (op::NEW, _) => unconstructed += 1,
                (op::ASTORE_0, _) | (op::ASTORE, [0]) => return None,
                (op::INVOKESPECIAL, &[high, low])
                    if pool.is_constructor(u16::from_be_bytes([high, low])) =>
                {
                    if unconstructed > 0 {
                        unconstructed -= 1;
                    } else if found.replace(instruction.offset).is_some() {
                        return None;
                    }
                }
                _ => {}
            }
        }
        found.filter(|&call| {
            frames.iter().all(|frame| match frame.offset <= call {
                true => frame.locals.first() == Some(&Type::UNINITIALIZED_THIS),
                false => !frame.locals.contains(&Type::UNINITIALIZED_THIS),
            })
        })
    }
}

/// The code that is added.
struct Snippets {
    enter: Vec<u8>,
    exit: Vec<u8>,
    thrown: Vec<u8>,
    caught: Vec<u8>,
    creations: Creations,
}

impl Snippets {
    fn new(
        (probe, method): (Probe, &Method),
        token: u16,
        locals: &[Type],
        helper: &str,
        pool: &mut Pool,
    ) -> Result<Self> {
        let (Probe::Call(id) | Probe::Root(id) | Probe::Hook(id)) = probe;
        let mut enter = match i16::try_from(id) {
            Ok(id) => with_operand(op::SIPUSH, id as u16),
            Err(_) => with_operand(op::LDC_W, pool.add_integer(id)?),
        };
        let mut invoke = |name, descriptor| {
            pool.add_method(helper, name, descriptor).map(|at| with_operand(op::INVOKESTATIC, at))
        };
        enter.extend(match probe {
            Probe::Call(_) => invoke("enter", ENTER)?,
            Probe::Root(_) => invoke("enterRoot", ENTER)?,
            Probe::Hook(_) => [hook_arguments(locals), invoke("enterHook", ENTER_HOOK)?].concat(),
        });
        enter.extend(on_local(op::ASTORE, token));

        let mut pass_token = |name, descriptor| {
            invoke(name, descriptor).map(|call| [on_local(op::ALOAD, token), call].concat())
        };
        let (exit, mut thrown, caught) = match probe {
            Probe::Hook(_) => (
                [hook_result(method), pass_token("exitHook", EXIT_HOOK)?].concat(),
                pass_token("thrownHook", TAKES_TOKEN)?,
                Vec::new(),
            ),
            _ => (
                pass_token("exit", TAKES_TOKEN)?,
                pass_token("thrown", TAKES_TOKEN)?,
                pass_token("caught", TAKES_TOKEN)?,
            ),
        };
        thrown.push(op::ATHROW);
        Ok(Self { enter, exit, thrown, caught, creations: Creations::default() })
    }

    /// What goes just before and just after an instruction.
    fn around(&self, instruction: &Instruction) -> [&[u8]; 2] {
        match self.creations.around.get(&instruction.offset) {
            Some([before, after]) => [before, after],
            None => [if instruction.is_return() { &self.exit } else { &[] }, &[]],
        }
    }
}

/// Pushes the receiver and the first two arguments, or null for those that are no objects.
fn hook_arguments(locals: &[Type]) -> Vec<u8> {
    let mut code = Vec::new();
    let mut slot = 0;
    for index in 0..3 {
        match locals.get(index) {
            Some(Type::Object(_)) => code.extend(on_local(op::ALOAD, slot)),
            _ => code.push(op::ACONST_NULL),
        }
        slot += locals.get(index).map_or(0, |local| local.slots() as u16);
    }
    code
}

/// Pushes what a method is about to return, or a constructor's object, or null.
fn hook_result(method: &Method) -> Vec<u8> {
    if method.name == "<init>" {
        on_local(op::ALOAD, 0)
    } else {
        vec![if method.descriptor.ends_with(';') { op::DUP } else { op::ACONST_NULL }]
    }
}

/// Where each old instruction goes.
struct Layout {
    /// By old offset: the start of what is added before the instruction, and the instruction.
    places: Vec<Option<(u16, u16)>>,
    starts_catch: Vec<bool>,
}

impl Layout {
    fn new(code: &Code, snippets: &Snippets) -> Result<Self> {
        let mut layout =
            Self { places: vec![None; code.length + 1], starts_catch: vec![false; code.length] };
        // Not `finally`: the handler of a synchronized block covers itself, and the JIT compilers
        // give up on a method that has a call there.
        for handler in code.handlers.iter().filter(|handler| handler.class != 0) {
            *layout.starts_catch.get_mut(usize::from(handler.start)).ok_or(Error::Malformed)? =
                true;
        }
        let mut next = snippets.enter.len();
        for instruction in &code.instructions {
            let own = next + layout.prefix(instruction, snippets).map(<[u8]>::len).sum::<usize>();
            layout.places[instruction.offset] = Some((fit(next)?, fit(own)?));
            next = own + instruction.length_at(own) + snippets.around(instruction)[1].len();
        }
        layout.places[code.length] = Some((fit(next)?, fit(next)?));
        Ok(layout)
    }

    fn prefix<'s>(
        &self,
        instruction: &Instruction,
        snippets: &'s Snippets,
    ) -> impl Iterator<Item = &'s [u8]> + use<'s> {
        let caught = self.starts_catch[instruction.offset].then_some(&snippets.caught[..]);
        caught.into_iter().chain([snippets.around(instruction)[0]])
    }

    fn place(&self, old: usize) -> Result<(u16, u16)> {
        self.places.get(old).copied().flatten().ok_or(Error::Malformed)
    }

    /// Where a jump, or a range's boundary, now points.
    fn moved(&self, old: impl Into<usize>) -> Result<u16> {
        self.place(old.into()).map(|(prefix, _)| prefix)
    }

    /// For debug tables, in which the parameters and the first line cover the prologue too.
    fn moved_start(&self, old: u16) -> Result<u16> {
        if old == 0 { Ok(0) } else { self.moved(old) }
    }
}

fn fit(value: usize) -> Result<u16> {
    u16::try_from(value).map_err(|_| Error::MethodTooLarge)
}

/// Returns the new attribute's body, and the method's first line.
pub fn rewrite<'a>(
    body: &'a [u8],
    method: &Method,
    probe: Probe,
    owner: &Owner,
    sites: Option<Sites>,
    pool: &mut Pool<'a>,
) -> Result<(Vec<u8>, Option<u32>)> {
    let code = Code::parse(body, pool)?;
    let token = code.max_locals;
    let locals = frames::initial_locals(method, owner.this_class, pool)?;
    let mut snippets = Snippets::new((probe, method), token, &locals, owner.helper, pool)?;
    if let Some(sites) = sites {
        let (line_at, call) = (|offset| code.line_at(offset), (owner.helper, token));
        snippets.creations = Creations::find(&code.instructions, line_at, call, sites, pool)?;
    }
    let mut frames = match code.attribute(b"StackMapTable") {
        Some(table) => frames::parse(table, locals)?,
        None => Vec::new(),
    };
    let layout = Layout::new(&code, &snippets)?;

    let mut bytecode = snippets.enter.clone();
    for instruction in &code.instructions {
        layout.prefix(instruction, &snippets).for_each(|snippet| bytecode.extend(snippet));
        instruction.write(&mut bytecode, |target| layout.moved(target))?;
        bytecode.extend(snippets.around(instruction)[1]);
    }

    // The verifier lets no handler cover the call that initialises `this`, and needs one of its
    // own for the code before it. What that call throws is reported by the caller's probes.
    let (start, end) = (layout.moved(0usize)?, layout.moved(code.length)?);
    let guarded = if method.name != "<init>" {
        vec![(start..end, vec![])]
    } else if let Some(call) = code.initialising_call(&frames, pool) {
        let before = (start..layout.place(call)?.1, vec![Type::UNINITIALIZED_THIS]);
        vec![before, (layout.moved(call + 3)?..end, vec![])]
    } else {
        vec![]
    };

    let mut handlers = Vec::new();
    for Handler { covers, start, class } in &code.handlers {
        let covers = layout.moved(covers.start)?..layout.moved(covers.end)?;
        handlers.push(Handler { covers, start: layout.moved(*start)?, class: *class });
    }
    for frame in &mut frames {
        move_frame(frame, &layout)?;
    }
    let throwable = Type::Object(pool.add_class("java/lang/Throwable")?);
    for (covers, locals) in guarded.into_iter().filter(|(covers, _)| !covers.is_empty()) {
        handlers.push(Handler { covers, start: fit(bytecode.len())?, class: 0 });
        frames.push(Frame { offset: bytecode.len(), locals, stack: vec![throwable] });
        bytecode.extend(&snippets.thrown);
    }

    let mut attributes = move_debug_tables(&code, &layout, owner.version)?;
    if owner.version >= FIRST_VERSION_WITH_FRAMES {
        let object = Type::Object(pool.add_class("java/lang/Object")?);
        for frame in &mut frames {
            let used: usize = frame.locals.iter().map(|local| local.slots()).sum();
            let unused = usize::from(token).checked_sub(used).ok_or(Error::Malformed)?;
            frame.locals.extend(std::iter::repeat_n(Type::TOP, unused).chain([object]));
        }
        attributes.push((pool.add_text("StackMapTable")?, frames::write(&frames)));
    }
    let body = assemble(&code, &snippets.creations, &bytecode, &handlers, &attributes)?;
    Ok((body, code.lines().min().map(|(_, line)| line)))
}

fn move_frame(frame: &mut Frame, layout: &Layout) -> Result<()> {
    frame.offset = layout.moved(frame.offset)?.into();
    for item in frame.locals.iter_mut().chain(&mut frame.stack) {
        if let Type::Uninitialized(new) = item {
            *new = layout.place(usize::from(*new))?.1;
        }
    }
    Ok(())
}

/// Other attributes of code, such as type annotations, mean nothing to a JVM and are dropped.
fn move_debug_tables(code: &Code, layout: &Layout, version: u16) -> Result<Vec<(u16, Vec<u8>)>> {
    let mut moved = Vec::new();
    for attribute in &code.attributes {
        let has_ranges = match attribute.name {
            b"LineNumberTable" => false,
            b"LocalVariableTable" | b"LocalVariableTypeTable" => true,
            b"StackMapTable" => continue,
            name if version <= LAST_KNOWN_VERSION || name.ends_with(b"TypeAnnotations") => continue,
            _ => return Err(Error::TooNew),
        };
        let mut reader = Reader::new(attribute.body);
        let mut table = Vec::new();
        let rows = reader.u16()?;
        table.put_u16(rows);
        for _ in 0..rows {
            let old = reader.u16()?;
            let start = layout.moved_start(old)?;
            table.put_u16(start);
            if has_ranges {
                let end = layout.moved(usize::from(old) + usize::from(reader.u16()?))?;
                table.put_u16(end - start);
            }
            table.extend(reader.take(if has_ranges { 6 } else { 2 })?);
        }
        moved.push((attribute.name_index, table));
    }
    Ok(moved)
}

fn assemble(
    old: &Code,
    creations: &Creations,
    bytecode: &[u8],
    handlers: &[Handler],
    attributes: &[(u16, Vec<u8>)],
) -> Result<Vec<u8>> {
    // A hook's prologue pushes four values, and the other snippets two at most.
    let stack = if creations.around.is_empty() { 2 } else { creations::STACK };
    let mut out = Vec::new();
    out.put_u16(fit(usize::from(old.max_stack) + stack)?.max(4));
    out.put_u16(fit(usize::from(old.max_locals) + 1 + creations.locals)?);
    out.put_u32(fit(bytecode.len())?.into());
    out.extend(bytecode);
    out.put_u16(fit(handlers.len())?);
    for Handler { covers, start, class } in handlers {
        [covers.start, covers.end, *start, *class].into_iter().for_each(|item| out.put_u16(item));
    }
    out.put_u16(fit(attributes.len())?);
    for (name, body) in attributes {
        out.put_u16(*name);
        out.put_u32(body.len() as u32);
        out.extend(body);
    }
    Ok(out)
}
