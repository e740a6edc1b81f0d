//! The instructions that pass a method's arguments and result to its hook.

use super::{
    Error, Method, Result,
    frames::{self, Type},
    instructions::{on_local, op, with_operand},
    pool::Pool,
};

const OBJECT: &str = "Ljava/lang/Object;";
const MAX_VALUES: u8 = 16;

/// What a hook sees and changes. Arguments are numbered from 0, as `Hook.sees` numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wiring {
    /// `None` is the receiver.
    pub arguments: [Option<u8>; 3],
    /// Otherwise a primitive is passed as null, as is an argument that the method lacks.
    pub boxes_arguments: bool,
    pub boxes_result: bool,
    pub replaced: Option<u8>,
}

impl Wiring {
    pub(crate) const PLAIN: Self =
        Self { arguments: [None; 3], boxes_arguments: false, boxes_result: false, replaced: None };

    /// Whether a method has the arguments that were asked for.
    pub fn fits(&self, descriptor: &str) -> bool {
        let Ok(types) = frames::parameter_types(descriptor) else { return false };
        let at = |number: u8| types.get(usize::from(number));
        self.replaced.is_none_or(|it| at(it).is_some_and(|of| of.starts_with(['L', '['])))
            && (!self.boxes_arguments
                || self.arguments.iter().flatten().all(|&it| at(it).is_some()))
    }
}

/// Writes that code for one method.
pub struct Wires<'a, 'p> {
    pub wiring: Wiring,
    pub method: &'a Method,
    /// On entry.
    pub locals: &'a [Type],
    pub helper: &'a str,
    pub pool: &'a mut Pool<'p>,
}

impl Wires<'_, '_> {
    /// The type and the slot of an argument, or of the receiver.
    fn local(&self, argument: Option<u8>) -> Option<(Type, u16)> {
        let receivers = usize::from(!self.method.is_static());
        let index = argument.map(|it| receivers + usize::from(it)).or(receivers.checked_sub(1))?;
        let slot: usize = self.locals.iter().take(index).map(|local| local.slots()).sum();
        Some((*self.locals.get(index)?, slot as u16))
    }

    fn call(&mut self, name: &str, parameters: &str) -> Result<Vec<u8>> {
        let method = self.pool.add_method(self.helper, name, &format!("({parameters}){OBJECT}"))?;
        Ok(with_operand(op::INVOKESTATIC, method))
    }

    /// Follows `push`, which pushes a value of that type, with what makes an object of it.
    fn as_object(&mut self, push: &[u8], of: Type, boxes: bool) -> Result<Vec<u8>> {
        let (widen, wide): (&[u8], _) = match of {
            Type::Object(_) => return Ok(push.into()),
            Type::INTEGER if boxes => (&[op::I2L], "J"),
            Type::LONG if boxes => (&[], "J"),
            Type::FLOAT if boxes => (&[op::F2D], "D"),
            Type::DOUBLE if boxes => (&[], "D"),
            _ => return Ok(vec![op::ACONST_NULL]),
        };
        Ok([push, widen, &self.call("box", wide)?].concat())
    }

    pub fn argument(&mut self, argument: Option<u8>) -> Result<Vec<u8>> {
        let (of, slot) = self.local(argument).unwrap_or((Type::TOP, 0));
        self.as_object(&on_local(of.load_and_store().0, slot), of, self.wiring.boxes_arguments)
    }

    /// Pushes three objects.
    pub fn arguments(&mut self) -> Result<Vec<u8>> {
        let all: Result<Vec<_>> =
            self.wiring.arguments.into_iter().map(|it| self.argument(it)).collect();
        Ok(all?.concat())
    }

    /// Calls `Probe.value` with the token, which `load` pushes, and then with each argument.
    pub fn values(&mut self, load: &[u8]) -> Result<Vec<u8>> {
        let method = self.pool.add_method(self.helper, "value", &format!("({OBJECT}{OBJECT})V"))?;
        let give = [load, &with_operand(op::INVOKESTATIC, method)].concat();
        let mut code = [load, &give].concat();
        for (number, of) in (0..MAX_VALUES).zip(frames::parameter_types(&self.method.descriptor)?) {
            code.extend(match self.local(Some(number)).filter(|_| of == "Z") {
                Some((_, slot)) => [on_local(op::ILOAD, slot), self.call("box", "Z")?].concat(),
                None => self.argument(Some(number))?,
            });
            code.extend(&give);
        }
        Ok(code)
    }

    /// Pushes what the method is about to return, or a constructor's object.
    pub fn result(&mut self) -> Result<Vec<u8>> {
        let of = match self.method.descriptor.rsplit_once(')').ok_or(Error::Malformed)?.1 {
            _ if self.method.name == "<init>" => return Ok(on_local(op::ALOAD, 0)),
            "V" => Type::TOP,
            result => Type::of(result, self.pool)?,
        };
        let copy = if of.slots() == 2 { op::DUP2 } else { op::DUP };
        self.as_object(&[copy], of, self.wiring.boxes_result)
    }

    /// Stores the argument that the hook offers. It has no branch, which would need a frame.
    pub fn replacement(&mut self, token: u16) -> Result<Vec<u8>> {
        let Some(argument) = self.wiring.replaced else { return Ok(Vec::new()) };
        let Some((Type::Object(class), slot)) = self.local(Some(argument)) else {
            return Err(Error::Malformed);
        };
        let offered = [on_local(op::ALOAD, token), self.call("offered", OBJECT)?, vec![op::DUP]];
        let test = [with_operand(op::INSTANCEOF, class), on_local(op::ALOAD, slot)];
        let choose = self.call("choose", &format!("{OBJECT}Z{OBJECT}"))?;
        let store = [choose, with_operand(op::CHECKCAST, class), on_local(op::ASTORE, slot)];
        Ok([offered.concat(), test.concat(), store.concat()].concat())
    }
}
