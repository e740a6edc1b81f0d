//! The verifier's stack map frames (§4.7.4), expanded so that a local can be added to each.

use super::{
    Error, Method, Result,
    bytes::{Reader, Writer},
    instructions::op,
    pool::Pool,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// A type that is only its tag.
    Plain(u8),
    Object(u16),
    /// Made by the `new` at this offset.
    Uninitialized(u16),
}

impl Type {
    pub const TOP: Self = Self::Plain(0);
    pub const INTEGER: Self = Self::Plain(1);
    pub const FLOAT: Self = Self::Plain(2);
    pub const DOUBLE: Self = Self::Plain(3);
    pub const LONG: Self = Self::Plain(4);
    pub const UNINITIALIZED_THIS: Self = Self::Plain(6);

    /// From a field descriptor (§4.3.2).
    pub fn of(descriptor: &str, pool: &mut Pool) -> Result<Self> {
        let class = descriptor.strip_prefix('L').and_then(|rest| rest.strip_suffix(';'));
        Ok(match descriptor {
            "J" => Self::LONG,
            "D" => Self::DOUBLE,
            "F" => Self::FLOAT,
            _ if descriptor.len() == 1 => Self::INTEGER,
            _ => Self::Object(pool.add_class(class.unwrap_or(descriptor))?),
        })
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        match reader.u8()? {
            tag @ 0..=6 => Ok(Self::Plain(tag)),
            7 => reader.u16().map(Self::Object),
            8 => reader.u16().map(Self::Uninitialized),
            _ => Err(Error::Malformed),
        }
    }

    fn write(self, out: &mut Vec<u8>) {
        let (tag, operand) = match self {
            Self::Plain(tag) => (tag, None),
            Self::Object(class) => (7, Some(class)),
            Self::Uninitialized(offset) => (8, Some(offset)),
        };
        out.push(tag);
        out.extend(operand.into_iter().flat_map(u16::to_be_bytes));
    }

    /// The opcodes for a local of this type.
    pub fn load_and_store(self) -> (u8, u8) {
        let order = [Self::INTEGER, Self::LONG, Self::FLOAT, Self::DOUBLE];
        let step = order.iter().position(|&it| it == self).unwrap_or(order.len()) as u8;
        (op::ILOAD + step, op::ISTORE + step)
    }

    pub fn slots(self) -> usize {
        if self == Self::LONG || self == Self::DOUBLE { 2 } else { 1 }
    }
}

pub struct Frame {
    pub offset: usize,
    pub locals: Vec<Type>,
    pub stack: Vec<Type>,
}

/// The locals on entry: the receiver and the parameters (§4.3.3).
pub fn initial_locals(method: &Method, this_class: u16, pool: &mut Pool) -> Result<Vec<Type>> {
    let mut locals = Vec::new();
    if method.name == "<init>" {
        locals.push(Type::UNINITIALIZED_THIS);
    } else if !method.is_static() {
        locals.push(Type::Object(this_class));
    }
    locals.extend(parameters(&method.descriptor, pool)?);
    Ok(locals)
}

pub fn parameters(descriptor: &str, pool: &mut Pool) -> Result<Vec<Type>> {
    parameter_types(descriptor)?.into_iter().map(|parameter| Type::of(parameter, pool)).collect()
}

pub fn parameter_types(descriptor: &str) -> Result<Vec<&str>> {
    let mut types = Vec::new();
    let mut rest = descriptor.strip_prefix('(').ok_or(Error::Malformed)?;
    while !rest.starts_with(')') {
        let element = rest.trim_start_matches('[');
        let end = if element.starts_with('L') { element.find(';') } else { Some(0) };
        let length = rest.len() - element.len() + end.ok_or(Error::Malformed)? + 1;
        let parameter;
        (parameter, rest) = rest.split_at_checked(length).ok_or(Error::Malformed)?;
        types.push(parameter);
    }
    Ok(types)
}

pub fn parse(table: &[u8], mut locals: Vec<Type>) -> Result<Vec<Frame>> {
    let reader = &mut Reader::new(table);
    let types = |reader: &mut Reader, count: u16| -> Result<Vec<Type>> {
        (0..count).map(|_| Type::read(reader)).collect()
    };
    let mut frames: Vec<Frame> = Vec::new();
    for _ in 0..reader.u16()? {
        let kind = u16::from(reader.u8()?);
        let delta = match kind {
            0..=127 => kind % 64,
            247.. => reader.u16()?,
            _ => return Err(Error::TooNew),
        };
        let mut stack = Vec::new();
        match kind {
            64..=127 | 247 => stack = types(reader, 1)?,
            248..=250 => {
                let kept = locals.len().checked_sub(usize::from(251 - kind));
                locals.truncate(kept.ok_or(Error::Malformed)?);
            }
            252..=254 => locals.extend(types(reader, kind - 251)?),
            255 => {
                let count = reader.u16()?;
                locals = types(reader, count)?;
                let count = reader.u16()?;
                stack = types(reader, count)?;
            }
            _ => {}
        }
        let offset = frames.last().map_or(0, |last| last.offset + 1) + usize::from(delta);
        frames.push(Frame { offset, locals: locals.clone(), stack });
    }
    Ok(frames)
}

/// The frames must be in order of offset.
pub fn write(frames: &[Frame]) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_u16(frames.len() as u16);
    let mut previous: Option<&Frame> = None;
    for frame in frames {
        let delta = (frame.offset - previous.map_or(0, |previous| previous.offset + 1)) as u16;
        let same_locals = previous.is_some_and(|previous| previous.locals == frame.locals);
        if same_locals && frame.stack.len() < 2 {
            out.push(if frame.stack.is_empty() { 251 } else { 247 });
            out.put_u16(delta);
            frame.stack.iter().for_each(|item| item.write(&mut out));
        } else {
            out.push(255);
            out.put_u16(delta);
            for types in [&frame.locals, &frame.stack] {
                out.put_u16(types.len() as u16);
                types.iter().for_each(|item| item.write(&mut out));
            }
        }
        previous = Some(frame);
    }
    out
}
