fn main() {
    // The hook is loaded into every process of a job, so it brings no start-up code with it.
    println!("cargo::rustc-cdylib-link-arg=-nostartfiles");
}
