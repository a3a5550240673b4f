//! Every parameter, one file for each area.
//!
//! A declaration's doc comment is what users read in `ferry_info` and `docs/parameters.md`: the first
//! paragraph says what the parameter does, the second when to change it.

use crate::Spec;

/// A group of related parameters.
#[derive(Debug)]
pub struct Area {
    /// The area's heading in the manual.
    pub title: &'static str,
    /// Its parameters.
    pub params: &'static [&'static Spec],
}

/// Declares an area: its title, then `NAME: Type = constructor(..).modifier(..);` for each parameter.
/// The constructors and modifiers are those of [`Param`](crate::Param).
macro_rules! parameters {
    ($title:literal; $($(#[doc = $doc:literal])+ $name:ident: $type:ty = $new:ident $arguments:tt $(.$with:ident $more:tt)*;)*) => {
        $(
            $(#[doc = $doc])+
            pub static $name: $crate::Param<$type> =
                $crate::Param::<$type>::$new $arguments $(.$with $more)*.documented(concat!($($doc, "\n"),+));
        )*
        pub(super) static AREA: super::Area = super::Area { title: $title, params: &[$(&$name.spec),*] };
    };
}

macro_rules! areas {
    ($($area:ident,)*) => {
        $(pub mod $area;)*
        /// Every area, in the manual's order.
        pub static AREAS: &[&Area] = &[$(&$area::AREA),*];
    };
}

areas! {
    select,
    pml,
    sm,
    tcp,
    fabric,
    wait,
    diagnosis,
    coll,
    osc,
    io,
    device,
    observe,
    launch,
    compile,
}
