//! Turns a wrapper's arguments into a compiler command, or into the answer to a query.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::language::Language;

const STOP_BEFORE_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

const HELP: &str = "\
Usage: mpicc|mpicxx|mpifort [COMPILER'S ARGUMENT...]

Examples
  mpicc -O2 hello.c -o hello       compile and link a C program
  mpifort -O2 hello.f90 -o hello   the same for Fortran
  FERRY_CC=clang mpicc -c solve.c  use another compiler

Runs the compiler with the flags that Ferry MPI needs.

Options that print instead
  -show, --showme     the whole command
  -compile-info       the command, for compiling
  -link-info          the command, for linking
  --showme:command    the compiler
  --showme:compile    the flags added for compiling
  --showme:link       the flags added for linking
  --showme:incdirs    the header folder
  --showme:libdirs    the library folder
  --showme:libs       the libraries
  --showme:version    Ferry MPI's version

To choose the compiler, set";

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Run this command, which has at least one word.
    Run(Vec<OsString>),
    Print(Vec<u8>),
}

pub struct Wrapper<'a> {
    pub name: &'a str,
    pub language: &'a Language,
    pub prefix: &'a Path,
    pub compiler: String,
}

impl Wrapper<'_> {
    pub fn decide(mut self, arguments: Vec<OsString>) -> Result<Action, String> {
        // With further arguments, --help is the compiler's.
        let (mut query, mut passed) =
            ((arguments == ["--help"]).then(|| "help".to_owned()), Vec::new());
        for argument in arguments {
            let text = argument.to_str().unwrap_or_default();
            if let Some(compiler) =
                self.language.options.iter().find_map(|option| text.strip_prefix(option))
            {
                self.compiler = compiler.to_owned();
            } else if let Some(asked) = query_of(text) {
                query = Some(asked.to_owned());
            } else {
                passed.push(argument);
            }
        }
        match query {
            Some(query) => self.answer(&query, passed).map(Action::Print),
            // With only options such as -v, a library would be taken for something to link.
            None if !passed.iter().any(is_input) => Ok(Action::Run(self.command(passed, false)?)),
            None => Ok(Action::Run(self.command(passed, true)?)),
        }
    }

    fn answer(&self, query: &str, passed: Vec<OsString>) -> Result<Vec<u8>, String> {
        let (name, language) = (self.name, self.language);
        let words = match query {
            "all" => self.command(passed, true)?,
            "compile-command" => self.command(passed, false)?,
            "command" => self.compiler_words()?,
            "compile" => vec![self.folder_flag("-I", "include")],
            "link" => self.link_flags(),
            "incdirs" => vec![self.folder_flag("", "include")],
            "libdirs" => vec![self.folder_flag("", "lib")],
            "libs" => language.libraries.iter().map(Into::into).collect(),
            "version" => {
                let version = env!("CARGO_PKG_VERSION");
                return Ok(
                    format!("{name}: Ferry MPI {version} (Language: {})", language.name).into()
                );
            }
            "help" => return Ok(format!("{HELP} {}.", language.variables[0]).into()),
            _ => return Err(format!("unknown option --showme:{query}; --showme:help lists them")),
        };
        Ok(words.iter().map(quoted).collect::<Vec<_>>().join(&b' '))
    }

    /// Our header folder comes after the user's, and our library after the objects that need it.
    fn command(&self, passed: Vec<OsString>, may_link: bool) -> Result<Vec<OsString>, String> {
        let links = may_link
            && !passed.iter().any(|word| STOP_BEFORE_LINKING.iter().any(|stop| word == stop));
        let mut command = self.compiler_words()?;
        command.extend(passed);
        command.push(self.folder_flag("-I", "include"));
        if links {
            command.extend(self.link_flags());
        }
        Ok(command)
    }

    fn compiler_words(&self) -> Result<Vec<OsString>, String> {
        let words = shlex::split(&self.compiler).filter(|words| !words.is_empty());
        let words =
            words.ok_or_else(|| format!("{:?} is not a compiler command", self.compiler))?;
        Ok(words.into_iter().map(OsString::from).collect())
    }

    fn link_flags(&self) -> Vec<OsString> {
        let mut flags = vec![self.folder_flag("-L", "lib")];
        // -Wl, would cut the folder's name at a comma.
        if self.prefix.as_os_str().as_bytes().contains(&b',') {
            flags.extend(["-Xlinker".into(), self.folder_flag("-rpath=", "lib")]);
        } else {
            flags.push(self.folder_flag("-Wl,-rpath,", "lib"));
        }
        flags.extend(self.language.libraries.iter().map(|name| format!("-l{name}").into()));
        flags
    }

    fn folder_flag(&self, option: &str, folder: &str) -> OsString {
        let mut flag = OsString::from(option);
        flag.push(self.prefix.join(folder));
        flag
    }
}

/// What `argument` asks to be shown, if it is a query in Open MPI's or MPICH's spelling.
fn query_of(argument: &str) -> Option<&str> {
    let option = argument.strip_prefix("--").or_else(|| argument.strip_prefix('-'))?;
    match option {
        "show" | "showme" | "link-info" | "link_info" => Some("all"),
        "compile-info" | "compile_info" => Some("compile-command"),
        "show-compile-info" => Some("compile"),
        "show-link-info" => Some("link"),
        _ => option.strip_prefix("showme:"),
    }
}

fn is_input(word: &OsString) -> bool {
    matches!(word.as_bytes(), [b'-'] | [b'-', b'l', ..] | [b'-', b'W', b'l', b',', ..])
        || !word.as_bytes().starts_with(b"-")
}

/// Build tools split the answer at spaces and few understand quotes, so only words that need them get them.
fn quoted(word: &OsString) -> Vec<u8> {
    let word = word.as_bytes();
    if !word.is_empty()
        && word
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(byte) || *byte > 127)
    {
        return word.to_vec();
    }
    // Quoting fails only on a NUL, which no argument can hold.
    shlex::bytes::try_quote(word).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(name: &str, prefix: &str, arguments: &[&str]) -> Result<Action, String> {
        let language = Language::of_wrapper(name);
        let compiler = language
            .compiler(|variable| (variable == "MPICH_CXX").then(|| "ccache clang++".into()));
        Wrapper { name, language, prefix: Path::new(prefix), compiler }
            .decide(arguments.iter().map(Into::into).collect())
    }

    fn shown(name: &str, arguments: &[&str]) -> String {
        let Ok(Action::Print(line)) = decide(name, "/p", arguments) else {
            panic!("{arguments:?} prints nothing")
        };
        String::from_utf8(line).unwrap()
    }

    #[test]
    fn queries_are_answered_in_both_spellings() {
        assert_eq!(
            shown("mpicc", &["-show"]),
            "cc -I/p/include -L/p/lib -Wl,-rpath,/p/lib -lmpi_abi"
        );
        assert_eq!(shown("mpicc", &["-link-info"]), shown("mpicc", &["--showme"]));
        assert_eq!(shown("mpif90", &["-compile-info"]), "gfortran -I/p/include");
        assert_eq!(shown("mpicc", &["-showme:link"]), "-L/p/lib -Wl,-rpath,/p/lib -lmpi_abi");
        assert_eq!(shown("mpic++", &["--showme:command"]), "ccache clang++");
        assert_eq!(
            shown("mpicc", &["-cc=tcc", "-show", "-c", "a $b.c"]),
            "tcc -c 'a $b.c' -I/p/include"
        );
        assert!(
            decide("mpicc", "/p", &["--showme:all-of-it"])
                .is_err_and(|error| error.contains("all-of-it"))
        );
    }

    #[test]
    fn the_library_is_added_only_when_linking() {
        let run = |words: &str| Ok(Action::Run(words.split(' ').map(Into::into).collect()));
        assert_eq!(decide("mpicc", "/p", &["-v"]), run("cc -v -I/p/include"));
        assert_eq!(decide("mpicc", "/p", &["-E", "a.c"]), run("cc -E a.c -I/p/include"));
        assert_eq!(
            decide("mpicc", "/a,b", &["a.o"]),
            run("cc a.o -I/a,b/include -L/a,b/lib -Xlinker -rpath=/a,b/lib -lmpi_abi")
        );
    }
}
