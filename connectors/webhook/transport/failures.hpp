#pragma once

#include <exception>
#include <onceward/error.hpp>
#include <string>

#include "stores/curl/easy.hpp"

/// Why a request has no answer. A shortage of our own is `Unavailable`, and so uses no attempt.
namespace onceward::webhook {

std::exception_ptr no_answer(const std::string& cause);
/// Its stop token has fired.
std::exception_ptr aborted();

/// `error` is the `errno` of a call that could not make a descriptor.
Unavailable no_descriptor(int error);
Unavailable no_place();
Unavailable no_thread();

/// For a request that libcurl has ended with `code`.
std::exception_ptr failure_in(const curl::Easy& easy, CURLcode code);

}  // namespace onceward::webhook
