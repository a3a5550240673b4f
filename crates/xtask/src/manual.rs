//! Makes a manual page from a command's help, so that the two cannot disagree.

const CLOSING: &str = "\
.SH FILES
.TP
.I ~/.ferry/mca\\-params.conf
your parameters
.TP
.I PREFIX/etc/ferry\\-mca\\-params.conf
the site's parameters
.SH SEE ALSO
.BR mpiexec (1),
.BR mpicc (1),
.BR ferry_info (1),
and the folder docs in Ferry MPI's sources.
";

/// A line before an indented one is a heading, and two spaces part a term from its meaning.
pub fn page(program: &str, about: &str, help: &str) -> String {
    let version = env!("CARGO_PKG_VERSION");
    let mut synopsis = String::new();
    let mut body = String::new();
    let mut lines = help.lines().peekable();
    while let Some(line) = lines.next() {
        let indent = line.len() - line.trim_start().len();
        let opens_a_list = lines.peek().is_some_and(|next| next.starts_with("  "));
        if let Some(usage) = line.strip_prefix("Usage: ") {
            synopsis = format!(".SH SYNOPSIS\n{}", text(usage));
            continue;
        }
        body += &match line.trim().split_once("  ") {
            _ if line.is_empty() => ".PP\n".into(),
            _ if indent > 2 => format!("{}.br\n", text(line)),
            Some((term, meaning)) => format!(".TP\n.B {}{}.br\n", text(term), text(meaning)),
            None if indent == 2 => format!(".TP\n.B {}", text(line)),
            None if opens_a_list => format!(".SS {}", text(line.trim_end_matches(':'))),
            None => text(line),
        };
    }
    let body = body.replace(".br\n.", ".").replace(".PP\n.", ".");
    format!(
        ".TH {program} 1 \"\" \"Ferry MPI {version}\"\n.ad l\n.SH NAME\n{program} \\- {about}\n\
         {synopsis}.SH DESCRIPTION\n{}{CLOSING}",
        body.trim_start_matches(".PP\n").trim_end_matches(".br\n")
    )
}

fn text(line: &str) -> String {
    let escaped = line.trim().replace('\\', r"\e").replace('-', r"\-").replace('"', r"\(dq");
    format!("\\&{escaped}\n")
}
