//! The ` * name: value` lines, or in Fortran `! name: value`, in a test program's opening comment.

/// The value of the line called `name`.
pub fn field<'a>(source: &'a str, name: &str) -> Option<&'a str> {
    source
        .lines()
        .find_map(|line| {
            line.strip_prefix(" * ")
                .or(line.strip_prefix("! "))?
                .strip_prefix(name)?
                .strip_prefix(':')
        })
        .map(str::trim)
}
