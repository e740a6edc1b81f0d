//! The text that is inserted. It calls the recorder in `tracer-agents/js/rewritten/recorder.js`.
//!
//! A traced function has three variables: `$ajt` for its call, `$ajv` for a value on its way
//! through a probe, and `$ajk` for whether it is returning.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

pub const GLOBAL: &str = "__ajaxtrace";
pub const IS_THERE: &str = r#"typeof __ajaxtrace=="object""#;
/// Up to this depth a tail call is shown beneath its caller, and so takes stack.
const TAIL_DEPTH: u32 = 500;

/// Numbers are indices into the plan's entries.
#[derive(Serialize, Deserialize)]
pub enum Snippet {
    Text(String),
    /// Renames a function.
    Prefix(String),
    Open,
    Close,
    /// Keeps a statement that now starts with a bracket from continuing the line before.
    Guard,
    Enter {
        entry: u32,
        may_suspend: bool,
    },
    /// A function's parameters, as a list.
    Values(String),
    /// An async function's exception goes into its promise, which does not tell where it was thrown from.
    Exit {
        may_suspend: bool,
        is_async: bool,
    },
    /// For a function that may have put off a tail call, which it makes once it has left its `try`.
    ExitOrCall,
    /// Starts and ends a returned value that may be a tail call. Deep in the stack, it is put off.
    Tail,
    TailEnd,
    /// Top-level code, which can be in no `try`. A module's may `await`.
    Begin {
        entry: u32,
        is_module: bool,
    },
    End {
        entry: u32,
    },
    /// Starts a value. In a list, an anonymous function does not take the variable's name.
    Hold {
        in_list: bool,
    },
    Held {
        in_list: bool,
        then: Then,
    },
    Returning,
    /// Starts an `await` or a `yield`.
    Pause,
    Resume,
    YieldNothing,
    /// At a `catch` or `finally`, to which an exception may have come from an `await`.
    Recover,
    /// With the name of what it has caught, or none.
    Catch(String),
    /// A last argument of `throw new`, which spreads to nothing. It has the class, or its name in quotes.
    Throwing {
        class: String,
        entry: u32,
    },
    Suspend,
    /// Starts a call of the recorder's method that gives back its first argument.
    Through(String),
    /// The same for code that `eval` or `Function` will run, if this name is really that.
    Evaluating(String),
    Site {
        entry: u32,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Then {
    Return,
    Await,
    Yield,
    /// An async generator awaits what it returns.
    AwaitAndReturn,
}

impl Snippet {
    pub fn write(&self, out: &mut String, ids: &[u32]) {
        let enter = |method: char, entry: u32| match ids[entry as usize] {
            0 => "0".to_owned(),
            id => format!("{IS_THERE}&&{GLOBAL}.{method}({id})"),
        };
        // Writing to a string cannot fail.
        let _ = match *self {
            Self::Text(ref text) | Self::Prefix(ref text) => write!(out, "{text}"),
            Self::Open => write!(out, "{{"),
            Self::Close => write!(out, "}}"),
            Self::Guard => write!(out, "void 0,"),
            Self::Enter { entry, may_suspend } => {
                write!(
                    out,
                    ";var $ajt={},$ajv,$ajk;try{{",
                    enter(if may_suspend { 'a' } else { 'e' }, entry)
                )
            }
            Self::Values(ref names) => write!(out, "$ajt&&{GLOBAL}.w({names});"),
            Self::Exit { is_async: true, .. } => write!(
                out,
                ";$ajk=1}}catch($aje){{$ajt&&{GLOBAL}.x($ajt,$aje);throw $aje}}finally{{$ajt&&{GLOBAL}.q($ajt,$ajk)}}"
            ),
            Self::Exit { may_suspend, .. } => {
                let method = if may_suspend { 'q' } else { 'r' };
                write!(out, ";$ajk=1}}finally{{$ajt&&{GLOBAL}.{method}($ajt,$ajk)}}")
            }
            Self::ExitOrCall => write!(
                out,
                ";$ajk=1}}finally{{$ajt&&{GLOBAL}.r($ajt,$ajk&&1);if($ajk==2)return $ajv()}}"
            ),
            Self::Tail => write!(out, "($ajv=[()=>("),
            Self::TailEnd => {
                write!(out, ")][0],$ajt&&$ajt.depth<{TAIL_DEPTH}?($ajv=$ajv(),$ajk=1):$ajk=2,$ajv)")
            }
            Self::Begin { entry, is_module: true } => {
                write!(out, ";var $ajt={},$ajv;", enter('b', entry))
            }
            // A declaration of nothing, so that `eval` has the result that it had.
            Self::Begin { entry, .. } => write!(out, ";let{{}}=[{}];", enter('b', entry)),
            Self::End { entry } => write!(out, ";let{{}}=[{}];", enter('z', entry)),
            Self::Hold { in_list } => write!(out, "($ajv={}", if in_list { "[" } else { "(" }),
            Self::Held { in_list, then } => {
                let then = match then {
                    Then::Return => "$ajk=1".to_owned(),
                    Then::Await => format!("$ajt&&{GLOBAL}.s($ajt)"),
                    Then::Yield => format!("$ajt&&{GLOBAL}.y($ajt)"),
                    Then::AwaitAndReturn => format!("$ajk=1,$ajt&&{GLOBAL}.s($ajt)"),
                };
                write!(out, "{},{then},$ajv)", if in_list { "][0]" } else { ")" })
            }
            Self::Returning => write!(out, "$ajk=1;"),
            Self::Pause => write!(out, "($ajv="),
            Self::Resume => write!(out, ",$ajt&&{GLOBAL}.u($ajt),$ajv)"),
            Self::YieldNothing => write!(out, "($ajt&&{GLOBAL}.y($ajt),void 0)"),
            Self::Recover => write!(out, "$ajt&&{GLOBAL}.c($ajt);"),
            Self::Catch(ref name) => write!(out, "$ajt&&{GLOBAL}.c($ajt,1,{name});"),
            Self::Throwing { ref class, entry } => {
                write!(out, "...($ajt?{GLOBAL}.m({class},{}):[])", ids[entry as usize])
            }
            Self::Suspend => write!(out, "$ajt&&{GLOBAL}.s($ajt);"),
            Self::Through(ref method) => write!(out, "(({IS_THERE}?{GLOBAL}.{method}:$ajv=>$ajv)("),
            Self::Evaluating(ref name) => {
                write!(out, "({IS_THERE}?{GLOBAL}.v({name}):$ajv=>$ajv)(")
            }
            Self::Site { entry } => write!(out, ",{}))", ids[entry as usize]),
        };
    }
}
