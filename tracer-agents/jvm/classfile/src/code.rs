//! Adds probes to one `Code` attribute (§4.7.3). In Java's terms the method becomes:
//!
//! ```text
//! Object token = Probe.enter(id);
//! try {
//!     the body, with Probe.exit(token) before each return
//!     and Probe.caught(token) at the start of each catch block
//! } catch (any e) { throw Probe.thrown(e, token); }
//! ```
//!
//! A recursive method passes its id each time, and keeps no token.

use std::ops::Range;

use super::{
    Error, FunctionId, Method, Result,
    bytes::{Reader, Writer},
    creations::{self, Creations, Sites},
    frames::{self, Frame, Type},
    instructions::{self, Instruction, op},
    pool::Pool,
    snippets::{Probe, Snippets},
};

/// From Java 6 a class may have stack map frames.
const FIRST_VERSION_WITH_FRAMES: u16 = 50;
/// HotSpot only ever interprets a method that is longer.
const MAX_COMPILED_BYTES: usize = 8000;
/// Java 26.
const LAST_KNOWN_VERSION: u16 = 70;

pub struct Owner<'a> {
    pub this_class: u16,
    pub version: u16,
    /// The internal name of the `Probe` class.
    pub helper: &'a str,
    pub function_id: FunctionId,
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

pub struct Code<'a> {
    max_stack: u16,
    max_locals: u16,
    length: usize,
    pub instructions: Vec<Instruction<'a>>,
    handlers: Vec<Handler>,
    attributes: Vec<Attribute<'a>>,
}

impl<'a> Code<'a> {
    pub fn parse(body: &'a [u8], pool: &Pool<'a>) -> Result<Self> {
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

    fn callee_at(&self, offset: usize, pool: &Pool<'a>) -> Option<[&'a str; 3]> {
        let call = self.instructions.iter().find(|instruction| instruction.offset == offset)?;
        pool.callee(u16::from_be_bytes(*call.operands.first_chunk()?))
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
    let (token, has_token) = (code.max_locals, !matches!(probe, Probe::Recursive(_)));
    let locals = frames::initial_locals(method, owner.this_class, pool)?;
    let mut snippets = Snippets::new((probe, method), token, &locals, owner.helper, pool)?;
    if let Some(sites) = sites {
        let (line_at, call) = (|offset| code.line_at(offset), (owner.helper, token));
        snippets.creations = Creations::find(&code.instructions, line_at, call, sites, pool)?;
    }
    if !matches!(probe, Probe::Hook(..)) {
        let takes = super::takes::find(&code.instructions, method, owner.helper, pool)?;
        snippets.creations.around.extend(takes);
        let sleeps = super::takes::sleeps(&code.instructions, owner.helper, pool)?;
        snippets.creations.around.extend(sleeps);
    }
    let mut frames = match code.attribute(b"StackMapTable") {
        Some(table) => frames::parse(table, locals)?,
        None => Vec::new(),
    };
    if frames.last().is_some_and(|frame| frame.offset >= code.length) {
        return Err(Error::Malformed);
    }
    let initialising = code.initialising_call(&frames, pool).filter(|_| method.name == "<init>");
    if let (Some(call), Probe::Call(_) | Probe::Root(_)) = (initialising, probe)
        && let Some([class, name, descriptor]) = code.callee_at(call, pool)
        && class != "java/lang/Object"
        && let Some(callee) = (owner.function_id)(&class.replace('/', "."), name, descriptor)
    {
        snippets.mark_initialising(call, callee, (owner.helper, token), pool)?;
    }
    let layout = Layout::new(&code, &snippets)?;

    let mut bytecode = snippets.enter.clone();
    for instruction in &code.instructions {
        layout.prefix(instruction, &snippets).for_each(|snippet| bytecode.extend(snippet));
        instruction.write(&mut bytecode, |target| layout.moved(target))?;
        bytecode.extend(snippets.around(instruction)[1]);
    }

    // The verifier lets no handler cover the call that initialises `this`, and needs one of its
    // own for the code before it. `Track.java` finds out by other means if that call throws.
    let (start, end) = (layout.moved(0usize)?, layout.moved(code.length)?);
    let guarded = if method.name != "<init>" {
        vec![(start..end, vec![])]
    } else if let Some(call) = initialising {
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

    if code.length <= MAX_COMPILED_BYTES
        && bytecode.len() > MAX_COMPILED_BYTES
        && method.name != "<clinit>"
    {
        return Err(Error::TooLargeToCompile);
    }

    let mut attributes = move_debug_tables(&code, &layout, owner.version)?;
    if owner.version >= FIRST_VERSION_WITH_FRAMES {
        let object = Type::Object(pool.add_class("java/lang/Object")?);
        for frame in frames.iter_mut().filter(|_| has_token) {
            let used: usize = frame.locals.iter().map(|local| local.slots()).sum();
            let unused = usize::from(token).checked_sub(used).ok_or(Error::Malformed)?;
            frame.locals.extend(std::iter::repeat_n(Type::TOP, unused).chain([object]));
        }
        attributes.push((pool.add_text("StackMapTable")?, frames::write(&frames)));
    }
    let body = assemble(&code, probe, &snippets.creations, &bytecode, &handlers, &attributes)?;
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
    probe: Probe,
    creations: &Creations,
    bytecode: &[u8],
    handlers: &[Handler],
    attributes: &[(u16, Vec<u8>)],
) -> Result<Vec<u8>> {
    // No more than is needed, as HotSpot's first compiler sizes a frame by it.
    let (more, least) = match probe {
        Probe::Hook(_, wiring) => (2, 4 + u16::from(wiring.boxes_arguments)),
        Probe::Suspending(..) => (creations::STACK.max(2), 3),
        _ if creations.around.is_empty() => (1, 2),
        _ => (creations::STACK, 2),
    };
    let token = usize::from(!matches!(probe, Probe::Recursive(_)));
    let mut out = Vec::new();
    out.put_u16(fit(usize::from(old.max_stack) + more)?.max(least));
    out.put_u16(fit(usize::from(old.max_locals) + token + creations.locals)?);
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
