//! Every option that `mpiexec` knows, and what it does. The manual's table is made from this one.

use super::Parser;
use crate::Result;
use crate::wire::Stream;

pub struct Known {
    /// Its spellings, without their dashes.
    pub names: &'static str,
    /// A word for each value that follows it.
    pub values: &'static str,
    pub treatment: Treatment,
}

pub enum Treatment {
    /// What it means, and the code for that, which is told the spelling.
    Honoured(&'static str, fn(&mut Parser, &str) -> Result<()>),
    /// It asks for what Ferry does anyway, or steers a part of another launcher that Ferry has no need of.
    Needless,
    /// It asks for a report or a tuning that Ferry lacks, so the user is told.
    Unheeded,
    /// Without it another job would run than the user means. The text says what to do instead.
    Refused(&'static str),
}

pub fn find(name: &str) -> Option<&'static Known> {
    OPTIONS.iter().find(|known| known.names.split(' ').any(|spelling| spelling == name))
}

macro_rules! options {
    (
        honoured { $($names:literal $values:literal $meaning:literal |$parser:ident, $name:tt| $effect:expr;)* }
        $($treatment:ident { $($other_names:literal $other_values:literal $($remedy:literal)?;)* })*
    ) => {
        pub static OPTIONS: &[Known] = &[
            $(Known {
                names: $names,
                values: $values,
                treatment: Treatment::Honoured($meaning, |$parser, $name| {
                    $effect;
                    Ok(())
                }),
            },)*
            $($(Known { names: $other_names, values: $other_values, treatment: Treatment::$treatment$(($remedy))? },)*)*
        ];
    };
}

options! {
    honoured {
        "n np c" "N" "start N ranks" |it, _| it.section.ranks = Some(it.count()?);
        "wdir wd" "FOLDER" "run this program there" |it, _| it.section.program.folder = Some(it.value()?);
        "gwdir" "FOLDER" "run all programs there" |it, _| it.options.folder = Some(it.value()?);
        "path" "FOLDERS" "look there for the program" |it, _| it.section.program.search = Some(it.value()?);
        "x set-env" "NAME[=VALUE]" "pass a variable" |it, _| it.pass_variable()?;
        "prepend-env append-env" "NAME VALUE" "add to a list such as `PATH`" |it, name| it.extend_variable(name)?;
        "env genv" "NAME VALUE" "set a variable for this program, or for all" |it, name| it.set_variable(name)?;
        "envlist genvlist" "NAMES" "pass these variables" |it, _| it.pass_variables()?;
        "envall genvall" "" "copy the environment to other hosts" |it, _| it.options.inherit = true;
        "envnone genvnone" "" "copy only the variables named" |it, _| it.options.inherit = false;
        "configfile app" "FILE" "read the programs from a file" |it, _| it.read_programs_file()?;

        "H host" "LIST" "name this program's hosts" |it, _| {
            let entries = it.hosts()?;
            it.section.hosts.listed.extend(entries)
        };
        "hosts" "LIST" "name the job's hosts" |it, _| it.options.hosts.listed = it.hosts()?;
        "f hostfile machinefile machine default-hostfile" "FILE" "read the hosts from a file"
            |it, _| it.section.hosts.file = Some(it.value()?.into());
        "prefix" "FOLDER" "say where Ferry is on other hosts" |it, _| it.options.prefix = Some(it.value()?);
        "launcher-exec bootstrap-exec" "COMMAND" "replace ssh" |it, _| it.parameter("launch_agent")?;
        "launcher bootstrap" "NAME" "start daemons by `ssh`, `rsh`, `slurm`, `pbs`, `lsf` or `sge`" |it, _| it.launcher()?;
        "iface" "NAME" "choose TCP's network" |it, _| it.parameter("btl_tcp_if_include")?;

        "map-by" "WHAT" "spread the ranks" |it, _| it.map_by()?;
        "rank-by" "WHAT" "number the ranks" |it, _| it.options.placement.rank_by = Some(it.text()?);
        "bind-to binding" "WHAT" "bind each rank" |it, _| it.options.placement.bind_to = Some(it.text()?);
        "rf rankfile" "FILE" "place each rank by hand" |it, _| it.options.placement.rank_file = Some(it.value()?.into());
        "N ppn npernode perhost grr" "N" "put N ranks on each host"
            |it, _| it.options.placement.per_host = Some(it.count()?);
        "pernode" "" "put one rank on each host" |it, _| it.options.placement.per_host = Some(1);
        "npersocket" "N" "put N ranks on each socket"
            |it, _| it.options.placement.map_by = Some(format!("ppr:{}:socket", it.count()?));
        "ppr" "N:WHAT" "put N ranks on each of those"
            |it, _| it.options.placement.map_by = Some(format!("ppr:{}", it.text()?));
        "bynode byslot bysocket bycore" "" "map by that" |it, name| it.options.placement.map_by = Some(name[2..].into());
        "rr" "" "map by node" |it, _| it.options.placement.map_by = Some("node".into());
        "bind-to-core bind-to-socket bind-to-none" "" "bind to that"
            |it, name| it.options.placement.bind_to = Some(name["bind-to-".len()..].into());
        "cpus-per-proc cpus-per-rank" "N" "give each rank N cores"
            |it, _| it.options.placement.cores_per_rank = Some(it.count()?);
        "cpu-set cpu-list" "LIST" "use only these processors" |it, _| it.options.placement.processors = Some(it.text()?);
        "gpus-per-proc" "N" "give each rank N GPUs" |it, _| it.gpus_per_rank()?;
        "use-hwthread-cpus" "" "count hardware threads as cores" |it, _| it.options.placement.threads_are_cores = true;
        "nooversubscribe" "" "refuse more ranks than slots" |it, _| it.options.placement.never_oversubscribe = true;
        "nolocal skip-launch-node" "" "put no rank on this host" |it, _| it.options.placement.not_here = true;
        "report-bindings display-map print-rank-map" "" "print the placement" |it, _| it.options.placement.report = true;
        "display" "WHAT" "print the placement, for `map` and `bind`" |it, _| it.display()?;

        "stdin s" "RANKS" "give standard input to these ranks, to `all` or to `none`" |it, _| it.choose_readers()?;
        "tag-output" "" "begin lines with the rank and stream" |it, _| it.options.tags.rank_and_stream = true;
        "timestamp-output prepend-timestamp" "" "begin lines with the time" |it, _| it.options.tags.time = true;
        "l prepend-rank" "" "begin lines with the rank" |it, _| it.options.tags.pattern = "[%r] ".into();
        "prepend-pattern" "TEXT" "begin lines with that" |it, _| it.options.tags.pattern = it.text()?;
        "outfile-pattern outfile" "NAME" "write standard output to files" |it, _| it.write_to_pattern(Stream::Out)?;
        "errfile-pattern errfile" "NAME" "write standard error to files" |it, _| it.write_to_pattern(Stream::Error)?;
        "output-filename" "NAME" "write each rank's output to `NAME.1.RANK`"
            |it, _| it.options.output_stem = Some(it.value()?);
        "output" "WHAT" "`tag`, `timestamp`, `merge`, `dir=FOLDER` or `file=NAME`" |it, _| it.output()?;
        "merge-stderr-to-stdout" "" "join the two streams" |it, _| it.options.merge_streams = true;

        "mca gmca omca prtemca gprtemca" "NAME VALUE" "set a parameter" |it, _| {
            let (name, value) = (it.text()?, it.text()?);
            it.set(&name, &value);
            it.section.parameters.push((name, value))
        };
        "tune am" "FILES" "read parameters and `-x` lines from files" |it, _| it.parameter("mca_base_param_files")?;
        "timeout" "SECONDS" "limit the time" |it, _| it.parameter("launch_timeout")?;
        "usize" "N" "set `MPI_UNIVERSE_SIZE`" |it, _| it.universe_size()?;
        "initial-errhandler" "NAME" "choose this program's first error handler" |it, _| {
            let variable = super::initial_errhandler(&it.text()?)?;
            it.section.program.variables.push(variable)
        };
        "explain prot" "" "print the routes between ranks" |it, _| it.set("mpi_explain", "1");
        "check" "" "report mistakes in the use of MPI" |it, _| it.set("mpi_check", "1");
        "profile" "FILE" "write a profile" |it, _| it.parameter("mpi_profile")?;
        "trace" "FILE" "write a timeline" |it, _| it.parameter("mpi_trace")?;
        "shake" "SEED" "make the rarer choices that MPI allows" |it, _| {
            let seed = it.text()?.trim().parse::<u64>().map_err(|_| "a seed is a whole number from 0 on")?;
            it.set("mpi_shake", &seed.to_string())
        };
        "record" "FILE" "keep the run's choices" |it, _| it.parameter("mpi_record")?;
        "replay" "FILE" "make those choices again" |it, _| it.replay()?;
        "gdb" "RANKS" "run these ranks under gdb" |it, _| it.debug_ranks()?;
        "hold" "" "keep the job for a debugger after a crash or a deadlock" |it, _| it.set("mpi_hold", "1");
        "with-ft" "KIND" "go on when a rank dies, for `ulfm` and `mpi`" |it, _| match &*it.text()?.to_lowercase() {
            "ulfm" | "mpi" => it.set("mpi_ft_enable", "1"),
            "no" => it.set("mpi_ft_enable", "0"),
            _ => return Err("the kinds are ulfm, mpi and no".into()),
        };
        "disable-auto-cleanup enable-recovery" "" "go on when a rank dies" |it, _| it.set("mpi_ft_enable", "1");
    }
    Needless {
        "allow-run-as-root oversubscribe q quiet v verbose disable-recovery disable-x report-state-on-timeout" "";
        "disable-hostname-propagation enable-hostname-propagation do-not-resolve hetero-nodes hybrid-hosts" "";
        "leave-session-attached noprefix no-app-prefix enable-prte-prefix-by-default novm fwd-mpirun-port" "";
        "pmi-port use-regexp enable-instant-on-support ordered-output" "";
        "demux localhost rmk topolib personality tmpdir pmix-prefix app-pmix-prefix memory-alloc-kinds" "VALUE";
        "pmixmca gpmixmca" "NAME VALUE";
    }
    Unheeded {
        "d debug-devel debug-daemons debug-daemons-file display-allocation display-devel-allocation" "";
        "display-devel-map display-diffable-map display-topo output-proctable show-progress get-stack-traces" "";
        "enable-x print-all-exitcodes silent-abort" "";
        "membind forward-signals spawn-timeout stream-buffering report-events report-uri" "VALUE";
    }
    Refused {
        "preload-binary preload-files set-cwd-to-session-dir" "" "put the files on every host first";
        "xterm debug debugger tv gtool gtoolfile aps mps stop-on-exec stop-in-init stop-in-app" ""
            "use `--gdb`, or start the tool as a program of the job, as in `-n 1 valgrind ./a : -n 7 ./a`";
        "max-restarts continuous" "" "use `--with-ft ulfm`, and have the program spawn a replacement";
        "ompi-server nameserver dvm hnp" "" "pass a port's name from job to job in a file";
        "gpu-support" "" "use `--gpus-per-proc`";
        "unset-env envexcl genvexcl" "" "start the program through `env -u NAME`";
        "add-host add-hostfile hosts-group rankmap order-nodes max-vm-size arch soft" "" "write a host file or a rank file";
        "cpu-bind" "" "use `--bind-to`";
        "launch-agent" "" "use `--prefix`";
        "report-pid" "" "use the shell's `$!`";
        "do-not-launch" "" "run `true` with `--report-bindings`";
        "xml xml-file index-argv-by-rank report-child-jobs-separately runtime-options pset umask" "" "leave it out";
    }
}

#[test]
fn no_spelling_is_given_twice() {
    let mut seen = std::collections::BTreeSet::new();
    for name in OPTIONS.iter().flat_map(|known| known.names.split(' ')) {
        assert!(seen.insert(name), "{name}");
    }
}
