//! Tells Kotlin's suspend functions, and what its compiler adds for them, from other methods.

use super::{Class, code::Code, frames, instructions::op};

const TAKES_CONTINUATION: &str = "Lkotlin/coroutines/Continuation;)Ljava/lang/Object;";
const INTERNAL: &str = "kotlin/coroutines/jvm/internal/";

/// `Coroutines.java` has the same numbers, and says what they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Machine = 0,
    TailCall = 1,
    Lambda = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// With the number of the argument that is its continuation, or `None` for the receiver.
    Suspends(Form, Option<u8>),
    /// It only passes a call on to the suspend function that it was made for.
    Generated,
}

impl Class<'_> {
    pub fn is_continuation(&self) -> bool {
        self.supertypes.first().is_some_and(|it| it.starts_with(INTERNAL))
    }

    pub fn role_of(&self, method: usize) -> Role {
        let method = &self.methods[method];
        match self.supertypes.first().and_then(|it| it.strip_prefix(INTERNAL)) {
            Some("SuspendLambda") if method.name == "invokeSuspend" => {
                return Role::Suspends(Form::Lambda, None);
            }
            Some("SuspendLambda" | "ContinuationImpl") => return Role::Generated,
            _ if !method.descriptor.ends_with(TAKES_CONTINUATION) => return Role::Ordinary,
            _ => {}
        }
        // A machine starts by asking whether the continuation is its own.
        let code = Code::parse(&self.bytes[method.code.clone()], &self.pool);
        let second = code.ok().and_then(|code| Some(code.instructions.get(1)?.opcode));
        let form = if second == Some(op::INSTANCEOF) { Form::Machine } else { Form::TailCall };
        let count = frames::parameter_types(&method.descriptor).map_or(0, |all| all.len());
        Role::Suspends(form, Some(count.saturating_sub(1) as u8))
    }
}
