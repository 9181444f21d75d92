//! Turns a list of methods into a trait's declarations, or into one type's definitions.

macro_rules! declare {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($x:ident $(, $arg:ident: $ty:tt)*) -> $out:tt $body:block
    )+) => {
        $($(#[$doc])* #[track_caller] fn $name(self $(, $arg: $ty)*) -> $out;)+
    };
}

macro_rules! define {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($x:ident $(, $arg:ident: $ty:tt)*) -> $out:tt $body:block
    )+) => {$(
        #[inline]
        fn $name(self $(, $arg: $ty)*) -> $out {
            let $x = self;
            $body
        }
    )+};
}

pub(super) use {declare, define};
