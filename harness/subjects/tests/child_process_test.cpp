#include "harness/subjects/child_process.hpp"

#include <boost/test/unit_test.hpp>

namespace muonbench::testing {

BOOST_AUTO_TEST_CASE(skipped_marks_are_left_out_of_the_marked_time) {
  const std::string calls = "for pause in 1 0.01; do echo >&4; sleep $pause; echo >&4; done";
  ChildProcess child({"sh", "-c", calls + "; echo done >&3; read -r line <&3"}, 60);
  BOOST_TEST(child.read_line() == "done\n");
  const double seconds = child.marked_seconds(2);
  BOOST_TEST(seconds >= 0.01);
  BOOST_TEST(seconds < 1);
}

}  // namespace muonbench::testing
