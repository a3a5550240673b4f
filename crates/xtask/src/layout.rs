//! The installed tree.

use Content::{Built, Editable, Embedded, FortranArchive, FortranLibrary, FortranModule, Link};
use Content::{Manual, Script, Text};
use ferry_c_declarations::{extensions_header, header};
use ferry_fortran_declarations::{Compiler, Part, include_file, module_sources};
use ferry_params::{FACES, InstalledFace};

use crate::fortran::Library;

/// Where an installed file comes from.
pub enum Content {
    /// The file of this name that Cargo built.
    Built(&'static str),
    FortranLibrary(Library),
    /// A face's Fortran module of this name, if there is a compiler.
    FortranModule(&'static str, &'static str),
    /// The objects of a face's modules.
    FortranArchive(&'static str),
    Embedded(&'static [u8]),
    /// A symbolic link with this target.
    Link(String),
    Text(String),
    /// The same, to be run.
    Script(String),
    /// A manual page made from what a program in `bin/` prints when given `help`.
    Manual {
        program: &'static str,
        help: &'static str,
        about: &'static str,
    },
    /// This text, unless the file exists: it is the administrator's.
    Editable(&'static str),
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LOADER_HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libferry_audit.so"));
const COMPLETION: &[u8] = include_bytes!("../../../etc/completion.bash");
const WRAPPERS: &str = "mpicxx mpic++ mpiCC mpifort mpif90 mpif77";
const INTELS_WRAPPERS: &str = "mpiicc mpiicx mpiicpc mpiicpx mpiifort mpiifx mpigcc mpigxx";

#[derive(Default)]
struct Tree(Vec<(String, Content)>);

/// Each file's path under the prefix, in the order of installing.
pub fn tree() -> Vec<(String, Content)> {
    let mut tree = Tree::default();
    let launchers = "mpirun mpiexec.hydra orterun prterun mpirun_rsh";
    tree.command("mpiexec", launchers, "--help all", "start an MPI job");
    let wrappers = format!("{WRAPPERS} {INTELS_WRAPPERS}");
    tree.command("mpicc", &wrappers, "--showme:help", "compile an MPI program");
    tree.command("ferry_info", "ompi_info", "--help", "show parameters");
    tree.command("ferry_top", "", "--help", "show what a job's ranks are doing");
    tree.add(
        "etc/ferry-mca-params.conf",
        Editable(include_str!("../../../etc/ferry-mca-params.conf")),
    );
    tree.add("share/bash-completion/completions/mpiexec", Embedded(COMPLETION));
    let completed = "mpirun mpicc mpicxx mpifort ferry_info ferry_top";
    tree.links("share/bash-completion/completions", completed, "mpiexec");
    tree.add("lib/ferry/libferry_audit.so", Embedded(LOADER_HOOK));
    tree.standard_libraries();
    tree.mpich_libraries();
    tree.open_mpi_libraries();
    FACES.iter().for_each(|face| tree.for_building(face));
    tree.0
}

impl Tree {
    fn standard_libraries(&mut self) {
        self.library("lib", "libmpi_abi.so.1", Built("libmpi_abi.so"), "libmpi_abi.so libmpi.so");
        let fortran = fortran("standard", Part::Whole, "libmpifort_ferry.so.1", "libmpi_abi.so");
        self.library("lib", "libmpifort_ferry.so.1", fortran, "libmpifort_ferry.so");
    }

    fn mpich_libraries(&mut self) {
        let (folder, c) = ("lib/ferry/mpich", "libferry_mpich.so");
        let names = "libmpich.so.12 libmpicxx.so.12 libmpichcxx.so.12 libmpi.so.0";
        self.face_library(folder, "libmpi.so.12", Built(c), names);
        let fortran = fortran("mpich", Part::Whole, "libmpifort.so.12", c);
        self.face_library(
            folder,
            "libmpifort.so.12",
            fortran,
            "libmpichfort.so.12 libmpifort.so.0",
        );
        self.links("lib/ferry/mpich/lib", "libferry_mpich.so", "../libmpi.so.12");
        self.links("lib/ferry/mpich/lib", "libferry_mpich_fortran.so", "../libmpifort.so.12");
    }

    fn open_mpi_libraries(&mut self) {
        let (folder, c) = ("lib/ferry/openmpi", "libferry_openmpi.so");
        self.face_library(folder, "libmpi.so.40", Built(c), "libmpi_cxx.so.40");
        // Bindings such as Rmpi open Open MPI by these names, to make its symbols global.
        self.links(folder, "libmpi.so libmpi.so.0", "libmpi.so.40");
        let classic = fortran("openmpi", Part::Classic, "libmpi_mpifh.so.40", c);
        self.face_library(folder, "libmpi_mpifh.so.40", classic, "libmpi_usempi_ignore_tkr.so.40");
        let f08 = fortran("openmpi", Part::F08, "libmpi_usempif08.so.40", c);
        self.face_library(folder, "libmpi_usempif08.so.40", f08, "");
        for (part, soname) in
            [("", "libmpi"), ("_fortran", "libmpi_mpifh"), ("_f08", "libmpi_usempif08")]
        {
            let name = format!("libferry_openmpi{part}.so");
            self.links(&format!("{folder}/lib"), &name, &format!("../{soname}.so.40"));
        }
        self.links(
            &format!("{folder}/runtime"),
            "libopen-pal.so.40 libopen-rte.so.40",
            "../libmpi.so.40",
        );
    }

    /// What makes a face's home a prefix that build tools can be pointed at.
    fn for_building(&mut self, face: &'static InstalledFace) {
        let at = |path: &str| format!("{}/{path}", face.home).trim_start_matches('/').to_owned();
        self.add(&at("include/mpi.h"), Text(header(face.name)));
        self.add(&at("include/mpi-ext.h"), Text(extensions_header(face.name)));
        self.add(&at("include/mpif.h"), Text(include_file(face.name)));
        for module in ["mpi", "mpi_f08"] {
            self.add(&at(&format!("include/{module}.mod")), FortranModule(face.name, module));
        }
        for (module, source) in module_sources(face.name, Compiler::Other) {
            self.add(&at(&format!("share/ferry/{module}.f90")), Text(source));
        }

        let folder = at("lib/pkgconfig");
        self.add(&format!("{folder}/ferry-mpi.pc"), Text(pkg_config(face, false, VERSION)));
        self.add(&format!("{folder}/ferry-mpi-fort.pc"), Text(pkg_config(face, true, VERSION)));
        // Meson asks for Open MPI's names, and takes the version for that of the MPI standard.
        let c_names = "mpi-c.pc mpi-cxx.pc ompi.pc ompi-c.pc ompi-cxx.pc";
        self.library(&folder, "mpi.pc", Text(pkg_config(face, false, "5.0.0")), c_names);
        self.library(&folder, "mpi-fort.pc", Text(pkg_config(face, true, "5.0.0")), "ompi-fort.pc");
        self.links(&folder, if face.name == "mpich" { "mpich.pc" } else { "" }, "mpi.pc");

        let suffix = if face.home.is_empty() { String::new() } else { format!("-{}", face.name) };
        let module_file = include_str!("../../../etc/modulefile.tcl.in")
            .replace("@TITLE@", face.title)
            .replace("@HOME@", at("").trim_end_matches('/'));
        self.add(&format!("share/modulefiles/ferry-mpi{suffix}/{VERSION}"), Text(module_file));
        if face.home.is_empty() {
            return;
        }
        self.add(&at("lib/libferry_modules.a"), FortranArchive(face.name));
        for name in
            ["mpicc"].into_iter().chain(WRAPPERS.split(' ')).chain(INTELS_WRAPPERS.split(' '))
        {
            self.add(
                &at(&format!("bin/{name}")),
                forwarder(&format!("{name} --abi={}", face.name)),
            );
        }
        for name in ["mpiexec", "mpirun"] {
            self.add(&at(&format!("bin/{name}")), forwarder(name));
        }
    }

    /// A program and its manual page, under its own name and `aliases`.
    fn command(
        &mut self,
        program: &'static str,
        aliases: &str,
        help: &'static str,
        about: &'static str,
    ) {
        self.library("bin", program, Built(program), aliases);
        let pages: String = aliases.split_whitespace().map(|alias| format!("{alias}.1 ")).collect();
        self.library(
            "share/man/man1",
            &format!("{program}.1"),
            Manual { program, help, about },
            &pages,
        );
    }

    /// A library in a face's folder, with its names for the loader and for the linker in the `lib` below that.
    fn face_library(&mut self, folder: &str, soname: &str, content: Content, aliases: &str) {
        self.library(folder, soname, content, aliases);
        for name in [soname].into_iter().chain(aliases.split_whitespace()) {
            if let Some(stem) = name.strip_suffix(".12").or(name.strip_suffix(".40")) {
                self.links(
                    &format!("{folder}/lib"),
                    &format!("{name} {stem}"),
                    &format!("../{soname}"),
                );
            }
        }
    }

    fn library(&mut self, folder: &str, name: &str, content: Content, aliases: &str) {
        self.add(&format!("{folder}/{name}"), content);
        self.links(folder, aliases, name);
    }

    fn links(&mut self, folder: &str, names: &str, target: &str) {
        for name in names.split_whitespace() {
            self.add(&format!("{folder}/{name}"), Link(target.into()));
        }
    }

    fn add(&mut self, path: &str, content: Content) {
        self.0.push((path.into(), content));
    }
}

fn fortran(
    face: &'static str,
    part: Part,
    soname: &'static str,
    c_library: &'static str,
) -> Content {
    FortranLibrary(Library { face, part, soname, c_library })
}

/// A script in a face's `bin` that runs a command of the tree's own.
fn forwarder(command: &str) -> Content {
    let find_tree = r#"self=$(readlink -f -- "$0")"#;
    Script(format!(
        "#!/bin/sh\n{find_tree}\nexec \"${{self%/lib/ferry/*}}\"/bin/{command} \"$@\"\n"
    ))
}

fn pkg_config(face: &InstalledFace, is_fortran: bool, version: &str) -> String {
    let libraries: Vec<_> = face.libraries(is_fortran).iter().map(|it| format!("-l{it}")).collect();
    include_str!("../../../etc/ferry-mpi.pc.in")
        .replace("@TITLE@", face.title)
        .replace("@VERSION@", version)
        .replace("@LIBRARIES@", &libraries.join(" "))
}
