//! Buffers in GPU memory.

parameters! {
    "GPU memory (device)";

    /// Whether calls look for buffers in an NVIDIA GPU's memory. With `auto` they do on a host that has the
    /// driver, and in a program that has loaded it before `MPI_Init`.
    ///
    /// Set `false` to save each call that look, if the program passes host memory only.
    CUDA_SUPPORT: &str = choice("mpi_cuda_support", &["auto", "true", "false"]).aliases(&["opal_cuda_support"]);

    /// How much pinned host memory a rank uses, for each CUDA context, to move data to and from the GPU.
    ///
    /// Raise it if more than about 15 large messages are under way at once. The others are slower, but never wait.
    STAGING_SIZE: usize = size("device_staging_size", "16m").min(1 << 20).max(1 << 30);

    /// Whether copies first wait for what the program has put on the legacy default stream.
    ///
    /// Turn it on for a program that passes a buffer to MPI without waiting for the kernel or copy that writes it.
    /// Nothing then moves while a kernel runs on that stream, and the job hangs if the kernel waits for a message.
    FOLLOWS_DEFAULT_STREAM: bool = flag("device_follow_default_stream", "false");

    /// Whether a rank copies a large message straight from the GPU memory of another rank of its host.
    ///
    /// It has not yet run on a real GPU. Turn it on once `make gpu-check` has passed on yours.
    IPC: bool = flag("device_ipc", "false");

    /// Whether kernels of Ferry's pack scattered data, and reduce large buffers, on the GPU.
    ///
    /// They have not yet run on a real GPU. Turn them on once `make gpu-check` has passed on yours.
    KERNELS: bool = flag("device_kernels", "false");
}
