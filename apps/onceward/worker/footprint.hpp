#pragma once

namespace onceward::cli {

/// Has the process map little more memory than it uses, so that it can work under a cap. It
/// affects only the threads that start after it.
void keep_footprint_small();

}  // namespace onceward::cli
