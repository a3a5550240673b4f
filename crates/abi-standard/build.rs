fn main() {
    println!(
        "cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi_abi.so.1,-Bsymbolic-functions,-z,nodelete"
    );
}
