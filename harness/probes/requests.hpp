#pragma once

#include "harness/report/row/result.hpp"
#include "harness/run/bench.hpp"

// `check` describes each case as a request, which is what `run` makes of its flags. So a case can
// be changed like a set of flags, run, and printed as a command.

namespace muonbench {

/// As the flag of that name would give it.
void set_option(Request& request, const std::string& option, const std::string& value);
/// Whether this value of an option makes other cases of `request`.
bool changes_case(const Request& request, const std::string& option, const OptionValue& value);
/// Without the options that choose inputs, for a trial that brings its own.
Request without_inputs(Request request);
/// Replaces the shapes by similar ones that the request's --split fits.
void fit_shapes_to_split(Request& request);
/// What to try where a kernel declines the request's case `c`: the sides of its matrices rounded up
/// to multiples of 8, 16 and so on, as kernels for tensor cores want them.
std::vector<Request> reshapings(const Request& request, const Case& c, const Request& flags,
                                Index largest_multiple = 256);

std::vector<Case> cases_of(const Request& request, Devices& devices);
Result run_alone(const Case& c, Bench& bench);

/// Quoted for a shell, if it needs to be.
std::string shell_word(std::string_view text);
/// The flags that make this request.
std::vector<std::string> flag_words(const Request& request);
/// The same, as they are typed.
std::string flags_text(const Request& request);
/// Those that make just this one of the request's cases, without any that mean nothing to it.
std::string flags_text(Request request, const Case& c);

}  // namespace muonbench
