#include "harness/support/text_file.hpp"
#include "kernels/state/tensor_header.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }

namespace muonbench {
namespace {

// The text from the start of the key's value on.
std::string_view value_of(std::string_view header, const std::string& key) {
  const auto at = header.find("'" + key + "'");
  const std::string_view rest =
      at == std::string_view::npos ? "" : trim(header.substr(at + key.size() + 2));
  if (!rest.starts_with(':')) throw InputError("the .npy header has no '{}'", key);
  return trim(rest.substr(1));
}

std::string_view enclosed(std::string_view value, char open, char close, const char* otherwise) {
  const auto end = value.find(close, 1);
  if (!value.starts_with(open) || end == std::string_view::npos) throw InputError("{}", otherwise);
  return value.substr(1, end - 1);
}

std::vector<Index> parse_dims(std::string_view value) {
  auto pieces = split(enclosed(value, '(', ')', "the .npy header's shape is not a tuple"), ',');
  if (trim(pieces.back()).empty()) pieces.pop_back();
  if (std::ssize(pieces) > max_nesting) throw InputError("more than {} dimensions", max_nesting);
  std::vector<Index> dims;
  for (std::string_view piece : pieces) {
    if (piece.ends_with('L')) piece.remove_suffix(1);  // as Python 2 wrote it
    const auto dim = to_integer(piece);
    if (!dim)
      throw InputError("the .npy header's shape holds {}, which is not a size", in_quotes(piece));
    dims.push_back(*dim);
  }
  return dims;
}

void parse_type(std::string_view value, TensorEntry& entry) {
  std::string_view code =
      enclosed(value, '\'', '\'', "this is a structured array; save a plain array of floats");
  entry.type_name = code;
  entry.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code == "f2") entry.type = FloatType::f16;
  if (code == "f4") entry.type = FloatType::f32;
  if (code == "f8") entry.type = FloatType::f64;
  if (code == "O")
    throw InputError("this holds pickled objects, which are never loaded; save an array of floats");
  if (code == "V2") {
    throw InputError(
        ".npy has no bfloat16 type; save it with .astype(numpy.float32), or as .safetensors");
  }
}

}  // namespace

TensorEntry read_npy_header(std::istream& file, Index file_bytes) {
  constexpr Index longest_header = 1 << 20;
  const std::string start = read_bytes(file, 8);
  if (!start.starts_with("\x93NUMPY")) throw InputError("this is not a .npy file");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) throw InputError(".npy version {} is not one of 1 to 3", version);
  const int length_bytes = version == 1 ? 2 : 4;
  const auto length = static_cast<Index>(read_little_endian(file, length_bytes));
  if (length > longest_header)
    throw InputError("the .npy header claims {} bytes, over the limit of 1 MiB", length);
  const std::string header = replace_all(read_bytes(file, length), "\"", "'");

  TensorEntry entry;
  entry.offset = 8 + length_bytes + length;
  parse_type(value_of(header, "descr"), entry);
  const std::string_view order = value_of(header, "fortran_order");
  entry.fortran_order = order.starts_with("True");
  if (!entry.fortran_order && !order.starts_with("False")) {
    throw InputError("the .npy header's fortran_order is neither True nor False");
  }
  entry.dims = parse_dims(value_of(header, "shape"));
  entry.elements = count_elements(entry.dims);

  const Index promised = entry.type ? entry.elements * bytes_of(*entry.type) : 0;
  const Index held = file_bytes - entry.offset;
  if (promised > held) {
    throw InputError("the file is truncated: its header promises {} bytes of data and it has {}",
                     promised, held);
  }
  if (entry.type && promised < held) {
    throw InputError(
        "the header describes {} bytes of data and the file has {}; save one array per file",
        promised, held);
  }
  return entry;
}

}  // namespace muonbench
