//! The instructions that call `Probe.java`.

use super::{
    Form, Method, Result,
    creations::Creations,
    frames::Type,
    instructions::{Instruction, on_local, op, with_operand},
    pool::Pool,
    wiring::{Wires, Wiring},
};

const TAKES_TOKEN: &str = "(Ljava/lang/Object;)V";
const THROWN: &str = "(Ljava/lang/Throwable;Ljava/lang/Object;)Ljava/lang/Throwable;";
const THROWN_RECURSIVE: &str = "(Ljava/lang/Throwable;I)Ljava/lang/Throwable;";
const ENTER: &str = "(I)Ljava/lang/Object;";
const ENTER_HOOK: &str =
    "(ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;";
const ENTER_SUSPENDING: &str = "(IILjava/lang/Object;)Ljava/lang/Object;";
const EXIT_HOOK: &str = "(Ljava/lang/Object;Ljava/lang/Object;)V";
const TAKES_ID: &str = "(I)V";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A traced method, by its function's id.
    Call(u32),
    /// The same with no token, whose local would enlarge each frame of a deep recursion.
    Recursive(u32),
    /// A traced method that opens a flow.
    Root(u32),
    /// A Kotlin suspend function, with the argument that is its continuation.
    Suspending(u32, Form, Option<u8>),
    /// A hooked method, by its index among the hooks' sites.
    Hook(u32, Wiring),
}

/// The code that is added.
pub struct Snippets {
    pub enter: Vec<u8>,
    exit: Vec<u8>,
    pub thrown: Vec<u8>,
    pub caught: Vec<u8>,
    pub creations: Creations,
}

impl Snippets {
    pub fn new(
        (probe, method): (Probe, &Method),
        token: u16,
        locals: &[Type],
        helper: &str,
        pool: &mut Pool,
    ) -> Result<Self> {
        let (Probe::Call(id)
        | Probe::Recursive(id)
        | Probe::Root(id)
        | Probe::Suspending(id, ..)
        | Probe::Hook(id, _)) = probe;
        let id = push_number(id, pool)?;
        let (keep, load) = (on_local(op::ASTORE, token), on_local(op::ALOAD, token));
        let (mut arguments, mut replacement, mut result) = Default::default();
        if let Probe::Hook(_, wiring) = probe {
            let mut wires = Wires { wiring, method, locals, helper, pool };
            (arguments, replacement, result) =
                (wires.arguments()?, wires.replacement(token)?, wires.result()?);
        }
        if let Probe::Suspending(_, form, argument) = probe {
            let wiring = Wiring { arguments: [argument; 3], ..Wiring::PLAIN };
            let form = push_number(form as u32, pool)?;
            let mut wires = Wires { wiring, method, locals, helper, pool };
            (arguments, result) = ([form, wires.argument(argument)?].concat(), wires.result()?);
        }
        let mut call = |arguments: &[&[u8]], name, descriptor| {
            let method = pool.add_method(helper, name, descriptor)?;
            Ok([arguments.concat(), with_operand(op::INVOKESTATIC, method)].concat())
        };
        let [mut enter, exit, mut thrown, caught] = match probe {
            Probe::Recursive(_) => [
                call(&[&id], "enterRecursive", TAKES_ID)?,
                call(&[&id], "exitRecursive", TAKES_ID)?,
                call(&[&id], "thrownRecursive", THROWN_RECURSIVE)?,
                call(&[&id], "caughtRecursive", TAKES_ID)?,
            ],
            Probe::Hook(..) => [
                [call(&[&id, &arguments], "enterHook", ENTER_HOOK)?, keep, replacement].concat(),
                call(&[&result, &load], "exitHook", EXIT_HOOK)?,
                call(&[&load], "thrownHook", THROWN)?,
                Vec::new(),
            ],
            Probe::Suspending(..) => [
                [call(&[&id, &arguments], "enterSuspending", ENTER_SUSPENDING)?, keep].concat(),
                call(&[&result, &load], "exitSuspending", EXIT_HOOK)?,
                call(&[&load], "thrownSuspending", THROWN)?,
                call(&[&load], "caught", TAKES_TOKEN)?,
            ],
            Probe::Call(_) | Probe::Root(_) => {
                let name = if matches!(probe, Probe::Root(_)) { "enterRoot" } else { "enter" };
                [
                    [call(&[&id], name, ENTER)?, keep].concat(),
                    call(&[&load], "exit", TAKES_TOKEN)?,
                    call(&[&load], "thrown", THROWN)?,
                    call(&[&load], "caught", TAKES_TOKEN)?,
                ]
            }
        };
        thrown.push(op::ATHROW);
        if let Some(route) = &method.route {
            let routed = pool.add_method(helper, "routed", "(Ljava/lang/String;)V")?;
            enter.extend(with_operand(op::LDC_W, pool.add_string(route)?));
            enter.extend(with_operand(op::INVOKESTATIC, routed));
        }
        if method.has_values {
            let wiring = Wiring { boxes_arguments: true, ..Wiring::PLAIN };
            enter.extend(Wires { wiring, method, locals, helper, pool }.values(&load)?);
        }
        Ok(Self { enter, exit, thrown, caught, creations: Creations::default() })
    }

    /// Tells the probes while a constructor is in its `super(…)` or `this(…)`, whose id is `callee`.
    pub fn mark_initialising(
        &mut self,
        offset: usize,
        callee: u32,
        (helper, token): (&str, u16),
        pool: &mut Pool,
    ) -> Result<()> {
        let method = pool.add_method(helper, "initialising", "(Ljava/lang/Object;I)V")?;
        let (load, call) = (on_local(op::ALOAD, token), with_operand(op::INVOKESTATIC, method));
        let around = [push_number(callee, pool)?, push_number(0, pool)?];
        self.creations.around.insert(offset, around.map(|id| [&load[..], &id, &call].concat()));
        Ok(())
    }

    /// What goes just before and just after an instruction.
    pub fn around(&self, instruction: &Instruction) -> [&[u8]; 2] {
        match self.creations.around.get(&instruction.offset) {
            Some([before, after]) => [before, after],
            None => [if instruction.is_return() { &self.exit } else { &[] }, &[]],
        }
    }
}

fn push_number(number: u32, pool: &mut Pool) -> Result<Vec<u8>> {
    Ok(match i16::try_from(number) {
        Ok(number) => with_operand(op::SIPUSH, number as u16),
        Err(_) => with_operand(op::LDC_W, pool.add_integer(number)?),
    })
}
