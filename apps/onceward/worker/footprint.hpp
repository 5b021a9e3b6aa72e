#pragma once

namespace onceward::cli {

/// Has the process map little more memory than it uses, so that it can work under a cap. It
/// affects only the threads that start after it.
void keep_footprint_small();

/// Raises the soft limit on open files to the hard one. Each connection takes a descriptor, and the
/// usual soft limit of 1,024 is there only for programs that use `select`.
void raise_descriptor_limit();

}  // namespace onceward::cli
