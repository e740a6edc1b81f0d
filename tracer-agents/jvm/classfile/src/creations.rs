//! Adds `Probe.created(object, token, site)` after each creation of an object or an array.
//!
//! Compilers differ in where they keep a new object while its constructor runs. So its arguments
//! are set aside in spare locals, and the probe gets a copy of the receiver that lies beneath them.

use std::collections::HashMap;

use super::{
    Error, Result,
    frames::{self, Type},
    instructions::{Instruction, on_local, op, with_operand},
    pool::Pool,
};

const CREATED: &str = "(Ljava/lang/Object;Ljava/lang/Object;I)V";
/// What the call has on the stack beyond the method's own.
pub const STACK: usize = 3;
/// By the operand of `newarray`, from 4 on.
const PRIMITIVES: [&str; 8] = ["Z", "C", "F", "D", "B", "S", "I", "J"];

/// Gives the number of the site where a line creates a class, if it is to be counted.
pub type Sites<'a> = &'a mut dyn FnMut(String, Option<u32>) -> Option<u16>;

/// The code around each instruction that creates something, by its offset.
#[derive(Default)]
pub struct Creations {
    pub around: HashMap<usize, [Vec<u8>; 2]>,
    /// How many locals it needs after the token's.
    pub locals: usize,
}

/// As Java writes it, from an internal name or an array's descriptor.
fn class_name(name: &str) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "Z" => "boolean",
        "C" => "char",
        "F" => "float",
        "D" => "double",
        "B" => "byte",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        _ => element.get(1..).unwrap_or_default().trim_end_matches(';'),
    };
    element.replace('/', ".") + &"[]".repeat(dimensions)
}

impl Creations {
    pub fn find(
        instructions: &[Instruction],
        line_at: impl Fn(usize) -> Option<u32>,
        (helper, token): (&str, u16),
        sites: Sites,
        pool: &mut Pool,
    ) -> Result<Self> {
        let mut creations = Self::default();
        // A constructor's call with no `new` before it is its `super(…)` or `this(…)`.
        let mut unconstructed = Vec::new();
        for &Instruction { offset, opcode, operands } in instructions {
            let index = operands.first_chunk().map_or(0, |&bytes| u16::from_be_bytes(bytes));
            let (class, begins_at, arguments) = match opcode {
                op::NEW => {
                    unconstructed.push(offset);
                    continue;
                }
                op::INVOKESPECIAL if pool.is_constructor(index) => {
                    let Some(new) = unconstructed.pop() else { continue };
                    let (class, descriptor) = pool.method(index)?;
                    (class_name(&class), new, Some(frames::parameters(&descriptor, pool)?))
                }
                op::NEWARRAY => {
                    let element = PRIMITIVES.get(usize::from(operands[0]).wrapping_sub(4));
                    (class_name(&format!("[{}", element.ok_or(Error::Malformed)?)), offset, None)
                }
                op::ANEWARRAY => (class_name(&pool.class_name(index)?) + "[]", offset, None),
                op::MULTIANEWARRAY => (class_name(&pool.class_name(index)?), offset, None),
                _ => continue,
            };
            let Some(site) = sites(class, line_at(begins_at)) else { continue };
            let created =
                with_operand(op::INVOKESTATIC, pool.add_method(helper, "created", CREATED)?);
            let report =
                [on_local(op::ALOAD, token), with_operand(op::SIPUSH, site), created].concat();
            let around = match arguments {
                Some(arguments) => [creations.copy_receiver(&arguments, token)?, report],
                None => [Vec::new(), [vec![op::DUP], report].concat()],
            };
            creations.around.insert(offset, around);
        }
        Ok(creations)
    }

    fn copy_receiver(&mut self, arguments: &[Type], token: u16) -> Result<Vec<u8>> {
        let (mut code, mut used) = (vec![op::DUP], 0);
        for &argument in arguments {
            let slot =
                u16::try_from(usize::from(token) + 1 + used).or(Err(Error::MethodTooLarge))?;
            let (load, store) = argument.load_and_store();
            code = [on_local(store, slot), code, on_local(load, slot)].concat();
            used += argument.slots();
        }
        self.locals = self.locals.max(used);
        Ok(code)
    }
}
