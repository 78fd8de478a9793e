#include "fs/volume/check/checks.h"

#include <fmt/core.h>

namespace bigdir::check {
namespace {

// Removing a file that has lost records leaves its blocks counted.
constexpr std::string_view kRemedy = "; 'bigdir compact' corrects that";

class SpaceCheck {
 public:
  SpaceCheck(View& view, const UsageTable* usage_table, Findings& findings, ProgressMeter& meter)
      : view_(view), usage_table_(usage_table), findings_(findings), meter_(meter) {}

  void run() {
    if (const Pointer& root = view_.checkpoint().tree; !root.null()) {
      Result<NodeRef> node = read(root);
      visit(node.ok() ? Result<Subtree>(Subtree{root, node.take(), {}}) : node.error());
    }
    if (strays_ > 0) {
      findings_.add(fmt::format("the record of space does not cover {} blocks", strays_));
    }
    // Without all of the tree, the sums can only be wrong.
    if (!complete_) return;
    if (tree_bytes_ != view_.checkpoint().tree_bytes) {
      findings_.add(fmt::format("the tree has {} bytes, but {} are on record{}", tree_bytes_,
                                view_.checkpoint().tree_bytes, kRemedy));
    }
    if (usage_table_ != nullptr && view_.snapshot().empty()) compare_segments();
  }

 private:
  Result<NodeRef> read(const Pointer& pointer) {
    const Block block =
        TRY(read_both_copies(view_.backend(), pointer, BlockKind::kNode, buffer_, findings_));
    const NodeRef node = TRY(Node::parse(block.payload));
    if (block.owner != node->key(0)) return damaged("tree node: it belongs elsewhere");
    return node;
  }

  // The depth is bounded, since each child must be a level lower.
  void visit(const Result<Subtree>& subtree) {
    meter_.count_work();
    if (!subtree.ok()) {
      complete_ = false;
      return findings_.add("a part of the tree is lost: " + subtree.error().message());
    }
    tree_bytes_ += subtree->pointer.length;
    count(subtree->pointer);
    const Node& node = *subtree->node;
    for (size_t i = 0; i < node.size(); ++i) {
      if (node.level() > 0 && LossMark::decode(node.value(i))) {
        // Any file that it still affects is named by the check of that file.
        complete_ = false;
        findings_.note("a part of the tree was lost earlier, and is marked as such");
      } else if (node.level() > 0) {
        visit(subtree->child(i, [this](const Pointer& child) { return read(child); }));
      } else if (is_page(node.key(i))) {
        if (const Result<Pointer> page = parse_pointer(node.value(i)); page.ok()) count(*page);
      }
    }
  }

  void count(const Pointer& block) {
    if (usage_table_ == nullptr || usage_table_->is_inherited(block.segment)) return;
    if (!is_covered(*usage_table_, block, view_.checkpoint().generation)) {
      ++strays_;
      return;
    }
    for (const Pointer& copy : Copies(block)) live_bytes_[copy.segment.slot] += copy.length;
  }

  void compare_segments() {
    for (const auto& [slot, segment] : usage_table_->segments()) {
      if (segment.live_bytes == live_bytes_[slot]) continue;
      findings_.add(fmt::format("segment {} has {} bytes in use, but {} are on record{}",
                                segment.serial, live_bytes_[slot], segment.live_bytes, kRemedy));
    }
  }

  View& view_;
  const UsageTable* const usage_table_;
  Findings& findings_;
  ProgressMeter& meter_;
  std::string buffer_;
  absl::flat_hash_map<uint32_t, uint64_t> live_bytes_;  // By slot.
  uint64_t tree_bytes_ = 0;
  uint64_t strays_ = 0;
  bool complete_ = true;
};

}  // namespace

void check_space(View& view, const UsageTable* usage_table, Findings& findings,
                 ProgressMeter& meter) {
  SpaceCheck(view, usage_table, findings, meter).run();
}

}  // namespace bigdir::check
