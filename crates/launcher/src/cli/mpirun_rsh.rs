//! MVAPICH's `mpirun_rsh [OPTION...] [HOST...] [NAME=VALUE...] PROGRAM [ARGUMENT...]`, put into `mpiexec`'s words.

use std::ffi::OsString;

use crate::Result;

pub fn translate(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut given, mut words) = (arguments.into_iter().peekable(), Vec::<OsString>::new());
    let (mut ranks, mut has_hosts) = (0, false);
    while let Some(option) = given.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
        let name = option.to_string_lossy();
        let mut value = || given.next().ok_or_else(|| format!("{name}: a value is missing"));
        match name.trim_start_matches('-') {
            "np" | "n" => {
                let count = value()?;
                ranks = count.to_string_lossy().parse().unwrap_or(0);
                words.extend(["-n".into(), count]);
            }
            "hostfile" => {
                has_hosts = true;
                words.extend(["-f".into(), value()?]);
            }
            "config" => words.extend(["-configfile".into(), value()?]),
            "ppn" => words.extend(["-ppn".into(), value()?]),
            "rsh" => words.extend(["-launcher".into(), "rsh".into()]),
            "ssh" | "export" | "export-all" | "legacy" => {}
            "h" | "help" => return Ok(vec!["--help".into()]),
            "v" | "version" => return Ok(vec!["--version".into()]),
            _ => return Err(format!("{name}: Ferry MPI lacks this option of mpirun_rsh")),
        }
    }
    if !has_hosts && ranks > 0 {
        let hosts: Vec<_> = given.by_ref().take(ranks).collect();
        if given.peek().is_none() {
            return Err(format!("name {ranks} hosts or a -hostfile, and then the program"));
        }
        words.extend(["--map-by".into(), "seq".into(), "-hosts".into(), hosts.join(",".as_ref())]);
    }
    while let Some(assignment) = given.next_if(|word| word.as_encoded_bytes().contains(&b'=')) {
        words.extend(["-genv".into(), assignment]);
    }
    words.extend(given);
    Ok(words)
}

#[test]
fn hosts_and_variables_come_before_the_program() {
    let translated = |line: &str| {
        let words = translate(line.split(' ').map(Into::into).collect())?;
        Ok::<_, String>(words.join(" ".as_ref()).display().to_string())
    };
    let expected = "-n 2 --map-by seq -hosts a,b -genv X=1 ./p Y=2";
    assert_eq!(translated("-ssh -np 2 a b X=1 ./p Y=2").unwrap(), expected);
    assert_eq!(translated("-np 2 -hostfile h ./p").unwrap(), "-n 2 -f h ./p");
    assert!(translated("-np 2 ./p").unwrap_err().contains("name 2 hosts"));
}
