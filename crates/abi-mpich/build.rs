fn main() {
    println!(
        "cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi.so.12,-Bsymbolic-functions,-z,nodelete"
    );
}
