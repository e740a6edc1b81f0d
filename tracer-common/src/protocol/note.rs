//! The records that have fields. Each line here becomes a method of `Notes` in Java and JavaScript.
//!
//! A number, a flag or a token is a word, and a token of 0 is none. A text is a 16-bit length and
//! that much UTF-8, padded to whole words. Writers cut it to its limit, which is in UTF-16 units.

use super::{
    batch::shared,
    record::{Field, Type, Words},
    stubs,
};
use crate::vocabulary::{Kind, Protocol};

shared! {
    MAX_METHOD: usize = 32;
    MAX_FIELD: usize = stubs::note::MAX_FIELD;
    /// One more than ajaxtrace keeps, so that it can mark the cut.
    MAX_TARGET: usize = 2049;
    /// One more than ajaxtrace keeps, so that it can drop a member that was cut.
    MAX_TRACESTATE: usize = 513;
    MAX_ADDRESS: usize = 64;
    MAX_LINEAGE: usize = 256;
    /// Of `--values`: the longest string that is kept, and how many of a call's values are.
    MAX_VALUE: usize = stubs::note::MAX_VALUE;
    MAX_VALUES: usize = stubs::note::MAX_VALUES;
}

/// What a traced client may send unasked, in the form of a `traceparent`.
pub const OWN_HEADER: &str = "ajaxtrace-id";

/// Names a call or an operation within its process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token(pub u64);

/// A socket's ends, as the runtime prints them. It is a word of the client's port above the
/// server's, and unless that is 0, the two addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ends<'a> {
    pub client: (&'a str, u16),
    pub server: (&'a str, u16),
}

/// One kind of note, for the generator.
pub struct Layout {
    pub name: &'static str,
    pub about: &'static [&'static str],
    /// Each with the name of its limit, if it has one.
    pub fields: &'static [(&'static str, Type, &'static str)],
}

macro_rules! notes {
    ($($(#[doc = $doc:literal])* $name:ident { $($field:ident: $type:ty $(= $limit:ident)?),* $(,)? })*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Note<'a> {
            $($(#[doc = $doc])* $name { $($field: $type),* },)*
        }

        /// A note's kind is its place in the list.
        enum Place {
            $($name,)*
        }

        impl<'a> Note<'a> {
            pub const LAYOUTS: &'static [Layout] = &[$(Layout {
                name: stringify!($name),
                about: &[$($doc),*],
                fields: &[$((stringify!($field), <$type>::TYPE, stringify!($($limit)?))),*],
            }),*];

            pub(super) fn read(kind: u32, words: &mut Words<'a>) -> Option<Self> {
                $(if kind == Place::$name as u32 {
                    return Some(Self::$name { $($field: Field::read(words)?),* });
                })*
                None
            }

            /// Appends the fields, and returns the kind.
            pub(super) fn write(&self, bytes: &mut Vec<u8>) -> u32 {
                match self {
                    $(Self::$name { $($field),* } => {
                        $($field.write(bytes);)*
                        Place::$name as u32
                    })*
                }
            }
        }
    };
}

/// Whether a kind is for JavaScript's agents alone.
pub const fn is_of_javascript(kind: usize) -> bool {
    (Place::Lineage as usize <= kind && kind < Place::Routed as usize)
        && kind != Place::Stream as usize
        && kind != Place::Spent as usize
}

notes! {
    /// One attempt at an operation began `ago` nanoseconds before. With no `cause`, its caller is
    /// the innermost call. With `blocks`, that caller does nothing but wait for it. SQL has no
    /// `method`, and its statement is the `target`.
    Sent {
        token: Token, cause: Token, protocol: Protocol, blocks: bool, ago: u64,
        method: &'a str = MAX_METHOD, origin: &'a str = MAX_FIELD, target: &'a str = MAX_TARGET,
    }
    /// An attempt has its connection. With `is_unsent`, none of it has been written yet.
    Connected {
        token: Token, is_unsent: bool, socket: Option<Ends<'a>>,
        traceparent: &'a str = MAX_FIELD, tracestate: &'a str = MAX_TRACESTATE,
    }
    /// The reply's headers have arrived.
    Answered { token: Token, status: u16 }
    /// The reply was complete, or the attempt failed, `ago` nanoseconds before.
    Completed { token: Token, has_failed: bool, ago: u64 }
    /// A server has read the head of a request or a message.
    Served {
        token: Token, protocol: Protocol, is_multiplexed: bool, is_secure: bool,
        socket: Option<Ends<'a>>, method: &'a str = MAX_METHOD, target: &'a str = MAX_TARGET,
        traceparent: &'a str = MAX_FIELD, tracestate: &'a str = MAX_TRACESTATE,
    }
    /// The server has let go of it. A status of 0 is unknown.
    Finished { token: Token, status: u16 }
    /// The thread does nothing but wait for an operation, until its next record.
    Blocks { token: Token }
    /// An event or a timer set off the root call or the request that comes next.
    Triggered { token: Token, name: &'a str = MAX_FIELD }
    /// A measure, layout or a collection began `ago` nanoseconds before.
    Span { kind: Kind, ago: u64, duration: u64, name: &'a str = MAX_FIELD }
    /// A virtual thread has a carrier again, or has left it.
    Mounted { is_mounted: bool }

    /// In an attached Node, how to find the caller of the attempt that follows: as that of the one
    /// that it `repeats`, by the request whose listeners run, or by the running reaction and those
    /// that led to it, if they are known.
    Lineage {
        token: Token, repeats: Token, listening: Token, is_known: bool, promises: Vec<u64> = MAX_LINEAGE,
    }

    /// A page in Firefox has made a request. Its `channel` is 0 if the page cannot name one.
    PageRequest {
        token: Token, cause: Token, channel: u64, is_document: bool, blocks: bool,
        method: &'a str = MAX_METHOD, origin: &'a str = MAX_FIELD, target: &'a str = MAX_TARGET,
    }
    /// It has the whole reply. A status of 0 is hidden from it.
    PageReply { token: Token, status: u16, has_failed: bool }
    /// The token stands for the request by which a page is loading.
    PageLoading { token: Token, channel: u64 }
    /// Firefox's parent process is about to write attempt `id`. A series of redirects goes by its
    /// first `channel`.
    ChannelSending {
        channel: u64, id: u64, is_document: bool, traceparent: &'a str = MAX_FIELD,
        method: &'a str = MAX_METHOD, origin: &'a str = MAX_FIELD, target: &'a str = MAX_TARGET,
    }
    /// It read the reply's first byte at `unix_micros`.
    ChannelAnswered { channel: u64, status: u16, unix_micros: u64, socket: Option<Ends<'a>> }
    /// Its cache has answered.
    ChannelCached { channel: u64, status: u16 }
    /// Attempt `id` is over.
    ChannelStopped {
        channel: u64, id: u64, has_failed: bool, is_redirected: bool, socket: Option<Ends<'a>>,
    }

    /// In an attached Node, promises have been made, up to this one. If that is known, the innermost
    /// call made them.
    Made { newest: u64, is_known: bool }
    /// The root call that follows is in this promise's reaction, which a request's `reply` led to,
    /// or among a request's listeners.
    Running { reaction: u64, listening: Token, reply: Token }
    /// A suspended call will never go on, or never be seen to.
    Abandoned { token: Token }

    /// An attempt, or a request that was read, has this stream of its HTTP/2 connection.
    Stream { token: Token, number: u64 }

    /// In an attached Node, the root call, the attempt or the `TAKE_UP` that follows is for the call
    /// that made this mark, which is numbered among the promises. With `is_given`, only a function
    /// that the source of that call gives to one of Node's own is.
    Owned { mark: u64, is_given: bool }

    /// As `Triggered`, in a page. The `element` is the event's target, if that is one.
    Handled { token: Token, name: &'a str = MAX_FIELD, element: &'a str = MAX_FIELD }
    /// A library, the browser's rendering or a wait began `ago` nanoseconds before, and was `busy` for
    /// part of its `duration`. It is placed as a callback is, or with no `cause` as a root.
    Spent {
        kind: Kind, cause: Token, reply: Token, ago: u64, duration: u64, busy: u64,
        name: &'a str = MAX_FIELD,
    }
    /// The flow of this call or trigger may go on `within` so many nanoseconds.
    Expected { token: Token, within: u64 }
    /// The `channel` that Firefox is about to send is the preflight `of` another.
    ChannelPreflight { channel: u64, of: u64 }

    /// A framework has found this route for a served request. It may be only the end of the path.
    Routed { token: Token, route: &'a str = MAX_FIELD }
    /// A served request had waited so long for a thread before it was read.
    Queued { token: Token, duration: u64, name: &'a str = MAX_FIELD }
    /// The innermost call is about to end by this exception, or with a token a served request has.
    /// The `site` is a function that stands for the line of the throw, or 0.
    Raised { token: Token, site: u64, name: &'a str = MAX_FIELD, message: &'a str = MAX_FIELD }
    /// The lock that the innermost call waits for is held by this thread, in this function or 0.
    Held { method: u64, thread: &'a str = MAX_FIELD }
    /// The next value of the call with this token, or of the innermost. Unless it `is_text`, it is
    /// a number, a boolean or null, or else empty.
    Valued { token: Token, is_text: bool, value: &'a str = MAX_VALUE }
}

const _: () = assert!(
    Place::Made as u32 == stubs::note::MADE
        && Place::Running as u32 == stubs::note::RUNNING
        && Place::Abandoned as u32 == stubs::note::ABANDONED
        && Place::Owned as u32 == stubs::note::OWNED
        && Place::Raised as u32 == stubs::note::RAISED
        && Place::Valued as u32 == stubs::note::VALUED
);
