#include <ostream>

#include "harness/report/standings.hpp"
#include "harness/report/writers/digest.hpp"
#include "harness/support/data_files.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr std::string_view folder = "harness/report/page/";

// The page is index.html, in which a line "{{NAME}}" stands for that file of its folder.
std::string page_text(std::string_view name) {
  const std::string path = std::string(folder).append(name);
  const std::string_view text =
      std::ranges::find(embedded_files(), path, &EmbeddedFile::name)->text;
  std::string page;
  for (const std::string_view line : split(trim(text), '\n')) {
    const bool names_file = line.starts_with("{{") && line.ends_with("}}");
    page += names_file ? page_text(line.substr(2, line.size() - 4)) : std::string(line) + "\n";
  }
  return page;
}

// The page has no use for samples, nulls and a paired gate's other side, which are most of a row.
Json slimmed(const Json& object) {
  Json kept = Json::object();
  for (const auto& [name, value] : object.items()) {
    if (!value.is_null() && name != "samples" && name != "against")
      kept[name] = value.is_object() ? slimmed(value) : value;
  }
  return kept;
}

Json page_data(const Standings& standings) {
  const auto number = [](Figure value) { return value ? Json(*value) : Json(); };
  const auto entry = [&](const Standings::Entry& one) {
    return Json{{"ms", number(one.ms)},
                {"ratio", number(one.ratio)},
                {"share", number(one.share)},
                {"note", one.note}};
  };
  const auto line = [&](const Standings::Line& one) {
    return Json{{"work", one.work}, {"entries", mapped(one.entries, entry)}};
  };
  const auto finding = [](const Standings::Finding& one) {
    return Json{{"claim", one.claim}, {"grounds", one.grounds}};
  };
  return {{"rivals", standings.rivals},
          {"findings", mapped(standings.findings, finding)},
          {"lines", mapped(standings.lines, line)},
          {"footnotes", standings.footnotes}};
}

/// The report goes into the page as data, which its script shows only as text. With no '<' in that
/// data, nothing can end its element.
class HtmlWriter final : public TextWriter {
 public:
  using TextWriter::TextWriter;

  void begin(const RunContext& context) override {
    out_ << std::string_view(page_).substr(0, page_.find(marker)) << "{\"context\": ";
    write_data(json_of(context));
    out_ << ", \"cases\": [";
    if (!has_rivals(context)) return;
    standings_ = digest_writer([this](const Digest& digest) {
      out_ << ", \"standings\": ";
      write_data(page_data(standings_of(digest.rows)));
    });
  }
  void add(const ReportRow& row) override {
    out_ << (rows_++ == 0 ? "\n" : ",\n");
    write_data(slimmed(json_of(row)));
    if (standings_) standings_->add(row);
  }
  void finish(const Ending& ending) override {
    out_ << "\n], \"ending\": ";
    write_data(json_of(ending));
    if (standings_) standings_->finish(ending);
    out_ << "}" << std::string_view(page_).substr(page_.find(marker) + marker.size());
  }

 private:
  static constexpr std::string_view marker = "REPORT_DATA";

  void write_data(const Json& value) { out_ << replace_all(json_text(value), "<", "\\u003c"); }

  std::string page_ = page_text("index.html");
  std::unique_ptr<ReportWriter> standings_;
};

}  // namespace

std::unique_ptr<ReportWriter> html_writer(std::ostream& out) {
  return std::make_unique<HtmlWriter>(out);
}

}  // namespace muonbench
