//! Statements about headers, as a C program that prints those which are false.

use std::fmt::Write;
use std::process::Command;

/// GCC knows which bytes of a structure are padding. All others must lie in a declared field.
const PRELUDE: &str = r#"
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#define CLAIM(left, right) \
    if ((long long)(left) != right) printf("%s is %lld, not %lld\n", #left, (long long)(left), right);
static void find_undeclared(const char *structure, const char *bytes, size_t len) {
    for (size_t at = 0; at < len; at++)
        if (bytes[at] && !(at && bytes[at - 1])) printf("%s has an undeclared member at %zu\n", structure, at);
}
"#;

/// A field of a Rust structure.
pub struct Field {
    pub name: &'static str,
    /// The members that it stands for, unless that is its namesake.
    pub c_names: &'static [&'static str],
    pub offset: usize,
    pub size: usize,
}

/// What is believed of some headers.
pub struct Claims {
    headers: &'static [&'static str],
    package: Option<&'static str>,
    condition: Option<&'static str>,
    statements: String,
}

impl Claims {
    pub fn new(headers: &'static [&'static str]) -> Self {
        Self { headers, package: None, condition: None, statements: String::new() }
    }

    /// Skips the check, and says so, unless the headers are installed and the C `condition` holds.
    pub fn only_if(self, condition: &'static str) -> Self {
        Self { condition: Some(condition), ..self }
    }

    /// The function `name` has this C type, such as `int (void *)`.
    pub fn function(&mut self, name: &str, c_type: &str) {
        self.equal(&format!("__builtin_types_compatible_p(__typeof__({name}), {c_type})"), 1);
    }

    /// Has `pkg-config` say where the headers are.
    pub fn in_package(self, package: &'static str) -> Self {
        Self { package: Some(package), ..self }
    }

    pub fn equal(&mut self, expression: &str, value: i128) {
        _ = writeln!(self.statements, "CLAIM({expression}, {value}LL)");
    }

    /// `structure` has this size, these fields and no others.
    pub fn whole(&mut self, structure: &str, size: usize, fields: &[Field]) {
        self.equal(&format!("sizeof({structure})"), size as i128);
        self.has_only(structure, fields, "sizeof bytes");
    }

    /// `structure` begins with these fields, and has no others between them.
    pub fn prefix(&mut self, structure: &str, fields: &[Field]) {
        let end = fields.last().map_or(0, |last| last.offset + last.size);
        self.has_only(structure, fields, &end.to_string());
    }

    /// Compiles and runs the claims, and fails with those that are false.
    pub fn check(&self) -> Result<(), String> {
        if let Some(condition) = self.condition
            && self.run(&format!("CLAIM(!!({condition}), 1LL)")).is_err()
        {
            skip(&format!("there is no {} in which {condition} holds", self.headers.join(", ")));
            return Ok(());
        }
        self.run(&self.statements)
    }

    fn run(&self, statements: &str) -> Result<(), String> {
        const SCRIPT: &str = r#"
            program=$(mktemp); trap 'rm -f "$program"' EXIT
            printf %s "$1" | gcc -w ${2:+$(pkg-config --cflags "$2")} -x c - -o "$program"
            "$program""#;
        let includes: String =
            self.headers.iter().map(|name| format!("#include <{name}>\n")).collect();
        let source = format!("{PRELUDE}{includes}int main(void) {{\n{statements}}}\n");
        let arguments = ["-ec", SCRIPT, "sh", &source, self.package.unwrap_or_default()];
        let output = Command::new("sh").args(arguments).output().map_err(|why| why.to_string())?;
        match output.status.success() && output.stdout.is_empty() {
            true => Ok(()),
            false => Err(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()),
        }
    }

    fn has_only(&mut self, structure: &str, fields: &[Field], end: &str) {
        _ = writeln!(
            self.statements,
            "{{ {structure} bytes; memset(&bytes, 1, sizeof bytes); __builtin_clear_padding(&bytes);"
        );
        for &Field { name, c_names, offset, size } in fields {
            let namesake = [name.trim_start_matches("r#")];
            for member in if c_names.is_empty() { &namesake } else { c_names } {
                self.equal(&format!("offsetof({structure}, {member})"), offset as i128);
                self.equal(&format!("sizeof((({structure} *)0)->{member})"), size as i128);
                _ = writeln!(self.statements, "memset(&bytes.{member}, 0, sizeof bytes.{member});");
            }
        }
        _ = writeln!(
            self.statements,
            "find_undeclared(\"{structure}\", (char *)&bytes, {end}); }}"
        );
    }
}

/// Says that the calling test is skipped, past the harness, which hides what passing tests print.
pub fn skip(why: &str) {
    use std::io::Write;
    let test = std::thread::current();
    let line = format!("skipped {}: {why}\n", test.name().unwrap_or_default());
    _ = std::io::stderr().write_all(line.as_bytes());
}

#[test]
fn a_wrong_prototype_is_named() {
    let check = |c_type| {
        let mut claims = Claims::new(&["unistd.h"]).only_if("STDIN_FILENO == 0");
        claims.function("dup2", c_type);
        claims.check()
    };
    assert_eq!(check("int (int, int)"), Ok(()));
    assert!(check("int (int, long)").unwrap_err().contains("dup2"));
}

#[test]
fn a_member_that_is_left_out_or_misplaced_is_named() {
    const POLL: &str = "struct pollfd";
    let field = |name, offset, size| Field { name, c_names: &[], offset, size };
    let check = |fields: &[Field]| {
        let mut claims = Claims::new(&["poll.h"]);
        claims.whole(POLL, 8, fields);
        claims.check()
    };
    assert_eq!(check(&[field("fd", 0, 4), field("events", 4, 2), field("revents", 6, 2)]), Ok(()));
    // Padding makes up for the missing member, so the sizes agree.
    assert_eq!(
        check(&[field("fd", 0, 4), field("events", 4, 2)]).unwrap_err(),
        "struct pollfd has an undeclared member at 6\n"
    );
    let swapped = check(&[field("fd", 0, 4), field("revents", 4, 2), field("events", 6, 2)]);
    assert!(swapped.unwrap_err().contains("offsetof(struct pollfd, events) is 4, not 6"));
}
