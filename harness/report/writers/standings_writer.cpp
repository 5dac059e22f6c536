#include <ostream>

#include "harness/report/standings.hpp"
#include "harness/report/writers/digest.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {

// The findings come last, which is where a terminal is read.
std::unique_ptr<ReportWriter> standings_writer(std::ostream& out, bool colour) {
  return digest_writer([&out, colour](const Digest& digest) {
    const Standings standings = standings_of(digest.rows);
    if (standings.findings.empty()) return;
    std::string alignments = "<" + std::string(standings.rivals.size() - 1, '>');
    for (std::size_t i = 0; i < standings.rivals.size(); ++i) alignments += ">><";
    if (!standings.lines.empty()) out << '\n' << aligned(table_of(standings), alignments);
    for (const std::string& footnote : standings.footnotes) out << footnote << '\n';
    out << '\n';
    for (const auto& [claim, grounds] : standings.findings)
      out << painted(printable(claim) + ".", "1", colour) << ' ' << printable(grounds) << '\n';
    out << std::flush;
  });
}

}  // namespace muonbench
