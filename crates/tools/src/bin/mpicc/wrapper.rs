//! Turns a wrapper's arguments into a compiler command, or into the answer to a query.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ferry_params::InstalledFace;

use crate::language::{FORTRAN, Language};

/// Makefiles name these, and their `-L` may lead to another MPI's. The wrapper links its own instead.
const C_LIBRARIES: &str = "-lmpi -lmpich -lmpi_cxx -lmpicxx -lmpichcxx";
const FORTRAN_LIBRARIES: &str =
    "-lmpifort -lmpichfort -lmpi_mpifh -lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_usempi";

const STOP_BEFORE_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

const HELP: &str = "\
Usage: mpicc|mpicxx|mpifort [COMPILER'S ARGUMENT...]

Examples
  mpicc -O2 hello.c -o hello       compile and link a C program
  mpifort -O2 hello.f90 -o hello   the same for Fortran
  FERRY_CC=clang mpicc -c solve.c  use another compiler

Runs the compiler with the flags that Ferry MPI needs.

Options
  --abi=NAME          build for standard (the default), openmpi or mpich, to
                      match other libraries; FERRY_ABI sets the default
  -show, --showme     print the whole command, and run nothing
  -compile-info       print the command for compiling
  -link-info          print the command for linking
  --showme:compile    print the flags added for compiling
  --showme:link       print the flags added for linking
  --showme:WHAT       print the command, incdirs, libdirs, libs or version

To choose the compiler, set";

#[derive(Debug, PartialEq)]
pub enum Action {
    Run {
        /// It has at least one word.
        command: Vec<OsString>,
        /// The user's arguments, if it links.
        links: Option<Vec<OsString>>,
    },
    Print(Vec<u8>),
}

pub struct Wrapper<'a> {
    pub name: &'a str,
    pub language: &'a Language,
    pub prefix: &'a Path,
    pub compiler: String,
    pub face: &'static InstalledFace,
}

pub fn face_named(name: &str) -> Result<&'static InstalledFace, String> {
    InstalledFace::named(name)
        .ok_or_else(|| format!("--abi: {name:?} is not one of standard, openmpi and mpich"))
}

impl Wrapper<'_> {
    pub fn decide(&mut self, arguments: Vec<OsString>) -> Result<Action, String> {
        let (mut query, mut passed) = (None, Vec::new());
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let text = argument.to_str().unwrap_or_default();
            if let Some(compiler) =
                self.language.options.iter().find_map(|option| text.strip_prefix(option))
            {
                self.compiler = compiler.to_owned();
            } else if let Some(name) = text.strip_prefix("--abi=") {
                self.face = face_named(name)?;
            } else if text == "--abi" {
                self.face = face_named(&arguments.next().unwrap_or_default().to_string_lossy())?;
            } else if let Some(asked) = query_of(text) {
                query = Some(asked.to_owned());
            } else {
                passed.push(argument);
            }
        }
        // With further arguments, --help is the compiler's.
        if let Some(query) = query.or((passed == ["--help"]).then(|| "help".into())) {
            return self.answer(&query, passed).map(Action::Print);
        }
        // With only options such as -v, a library would be taken for something to link.
        let links = passed.iter().any(is_input) && reaches_linking(&passed);
        let given = links.then(|| passed.iter().filter(|it| !names_mpi(it)).cloned().collect());
        Ok(Action::Run { command: self.command(passed, links)?, links: given })
    }

    /// The face's own folder of this name.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.prefix.join(self.face.home).join(name)
    }

    fn answer(&self, query: &str, passed: Vec<OsString>) -> Result<Vec<u8>, String> {
        let (name, language) = (self.name, self.language);
        let words = match query {
            "all" => self.command(passed, true)?,
            "compile-command" => self.command(passed, false)?,
            "command" => self.compiler_words()?,
            "compile" => vec![self.folder_flag("-I", "include")],
            "link" => self.link_flags(language),
            "incdirs" => vec![self.folder_flag("", "include")],
            "libdirs" => vec![self.folder_flag("", "lib")],
            "libs" => language.libraries(self.face).iter().map(Into::into).collect(),
            "version" => {
                // Meson takes the first number of three parts for that of the MPI standard.
                let (version, language) = (env!("CARGO_PKG_VERSION"), language.name);
                return Ok(format!(
                    "{name}: MPI 5.0.0, Ferry MPI {version} (Language: {language})"
                )
                .into());
            }
            "help" => return Ok(format!("{HELP} {}.", language.variables[0]).into()),
            _ => return Err(format!("unknown option --showme:{query}; --showme:help lists them")),
        };
        Ok(words.iter().map(quoted).collect::<Vec<_>>().join(&b' '))
    }

    /// Our header folder comes after the user's, and our library after the objects that need it.
    fn command(&self, passed: Vec<OsString>, may_link: bool) -> Result<Vec<OsString>, String> {
        let links = may_link && reaches_linking(&passed);
        let has_fortran = passed.iter().any(|word| is_among(FORTRAN_LIBRARIES, word));
        let mut command = self.compiler_words()?;
        command.extend(passed.into_iter().filter(|word| !names_mpi(word)));
        command.push(self.folder_flag("-I", "include"));
        if links {
            command.extend(self.link_flags(if has_fortran { &FORTRAN } else { self.language }));
        }
        Ok(command)
    }

    pub fn compiler_words(&self) -> Result<Vec<OsString>, String> {
        let words = shlex::split(&self.compiler).filter(|words| !words.is_empty());
        let words =
            words.ok_or_else(|| format!("{:?} is not a compiler command", self.compiler))?;
        Ok(words.into_iter().map(OsString::from).collect())
    }

    fn link_flags(&self, language: &Language) -> Vec<OsString> {
        let mut flags = vec![self.folder_flag("-L", "lib")];
        // -Wl, would cut the folder's name at a comma.
        if self.prefix.as_os_str().as_bytes().contains(&b',') {
            flags.extend(["-Xlinker".into(), self.folder_flag("-rpath=", "lib")]);
        } else {
            flags.push(self.folder_flag("-Wl,-rpath,", "lib"));
        }
        flags.extend(language.libraries(self.face).iter().map(|name| format!("-l{name}").into()));
        flags
    }

    fn folder_flag(&self, option: &str, folder: &str) -> OsString {
        let mut flag = OsString::from(option);
        flag.push(self.folder(folder));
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

fn reaches_linking(words: &[OsString]) -> bool {
    !words.iter().any(|word| STOP_BEFORE_LINKING.iter().any(|stop| word == stop))
}

fn names_mpi(word: &OsString) -> bool {
    is_among(C_LIBRARIES, word) || is_among(FORTRAN_LIBRARIES, word)
}

fn is_among(list: &str, word: &OsString) -> bool {
    list.split(' ').any(|item| word == item)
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
            .chosen_compiler(|variable| (variable == "MPICH_CXX").then(|| "ccache clang++".into()))
            .unwrap_or(language.default_compiler.into());
        Wrapper {
            name,
            language,
            prefix: Path::new(prefix),
            compiler,
            face: face_named("standard")?,
        }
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
        let run = |prefix, arguments: &str| match decide(
            "mpicc",
            prefix,
            &arguments.split(' ').collect::<Vec<_>>(),
        ) {
            Ok(Action::Run { command, .. }) => command.join(" ".as_ref()),
            other => panic!("{other:?}"),
        };
        assert_eq!(run("/p", "-v"), "cc -v -I/p/include");
        assert_eq!(run("/p", "-E a.c --abi MPICH"), "cc -E a.c -I/p/lib/ferry/mpich/include");
        assert_eq!(
            run("/a,b", "a.o -lmpi"),
            "cc a.o -I/a,b/include -L/a,b/lib -Xlinker -rpath=/a,b/lib -lmpi_abi"
        );
        assert!(
            run("/p", "a.o -lmpi_mpifh")
                .display()
                .to_string()
                .ends_with("-lmpifort_ferry -lmpi_abi")
        );
    }
}
