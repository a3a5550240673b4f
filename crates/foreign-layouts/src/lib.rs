//! Declares parts of other libraries' C headers, which a build then does not need, and tests them
//! against the real ones.

mod claims;

pub use claims::{Claims, Field, skip};

/// Declares constants and structures, and a test that has the C compiler compare them with `headers`.
///
/// With `only_if`, the test is [skipped](Claims::only_if) where the headers are not installed.
/// Structures in `whole` are ours to allocate; of those in `prefixes` only the start is declared.
/// Either may stand for several C types. Every member must be declared, used or not:
///
/// - `lid | sm_lid: u16` are two members of one type;
/// - `key("rdma.rkey", "ud.remote_qpn"): u32` gives the names that a field has in C.
#[macro_export]
macro_rules! declarations {
    (
        headers $headers:expr $(, package $package:literal)? $(, only_if $condition:literal)?;
        constants { $($constant:ident: $kind:ty = $value:expr;)* }
        whole { $($whole:ident = $($c_whole:literal)|+ { $($whole_fields:tt)* })* }
        prefixes { $($prefix:ident = $($c_prefix:literal)|+ { $($prefix_fields:tt)* })* }
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(
            $crate::declarations!(@structure [Clone, Copy] $whole { $($whole_fields)* });

            impl Default for $whole {
                fn default() -> Self {
                    // SAFETY: made of integers, raw pointers and optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*
        $($crate::declarations!(@structure [] $prefix { $($prefix_fields)* });)*

        #[test]
        fn declarations_agree_with_the_headers() {
            let mut claims = $crate::Claims::new(&$headers)$(.in_package($package))?$(.only_if($condition))?;
            $(claims.equal(stringify!($constant), $constant as i128);)*
            $(for name in [$($c_whole),+] {
                claims.whole(name, size_of::<$whole>(), &$crate::declarations!(@fields $whole { $($whole_fields)* }));
            })*
            $(for name in [$($c_prefix),+] {
                claims.prefix(name, &$crate::declarations!(@fields $prefix { $($prefix_fields)* }));
            })*
            claims.check().unwrap_or_else(|report| panic!("{report}"));
        }
    };
    (@structure [$($derived:ident),*] $name:ident { $($($field:ident $(($($c:literal),+))?)|+: $type:ty,)* }) => {
        #[derive($($derived),*)]
        #[repr(C)]
        pub struct $name { $($(pub $field: $type,)+)* }
    };
    (@fields $name:ident { $($($field:ident $(($($c:literal),+))?)|+: $type:ty,)* }) => {
        [$($($crate::Field {
            name: stringify!($field),
            c_names: &[$($($c),+)?],
            offset: std::mem::offset_of!($name, $field),
            size: size_of::<$type>(),
        },)+)*]
    };
}
