// Each parser alone. What one accepts must also survive being written and read again.

#include "base/hash.h"
#include "client/cli/mount_options.h"
#include "engine/backend/file/superblock_area.h"
#include "engine/encryption.h"
#include "engine/key_space.h"
#include "fs/posix/xattr_set.h"
#include "fs/volume/name_index/run.h"
#include "fs/volume/rig/sample.h"
#include "fuzz/targets.h"
#include "support/fake_environment.h"

namespace bigdir::fuzz {
namespace {

// The input stands in each copy's place but the first, which gets it from the middle on.
void fuzz_superblock(std::string_view input) {
  std::string area;
  for (const size_t start : {input.size() / 2, size_t{0}, size_t{0}, size_t{0}}) {
    area.append(input.substr(start, kSectorBytes)).resize(round_up(area.size() + 1, kSectorBytes));
  }
  const Result<SuperblockRecord> record =
      read_superblock_record(*test::SimDisk::holding(area)->open());
  const Result<Superblock> superblock = decode_superblock(record.ok() ? record->superblock : input);
  if (superblock.ok())
    CHECK(encode_superblock(*decode_superblock(encode_superblock(*superblock))) ==
          encode_superblock(*superblock));
}

Seeds superblock_seeds() {
  return {(*test::make_sample_volume(test::Ending::kKilled))->contents().substr(0, 160),
          encode_superblock({})};
}

void fuzz_record(Key key, std::string_view value) {
  if (const Result<Inode> inode = decode_inode(kRootIno, value); inode.ok()) {
    CHECK(*decode_inode(kRootIno, encode_inode(*inode).view()) == *inode);
  }
  if (const Result<Entry> entry = decode_entry(key, value); entry.ok()) {
    CHECK(entry_has_name(encode_entry(entry->name, entry->ino, entry->type).view(), entry->name));
  }
  if (const Result<Pointer> pointer = parse_pointer(value); pointer.ok()) {
    CHECK(*parse_pointer(encoded(*pointer).view()) == *pointer);
  }
  if (const auto xattrs = posix::XattrSet::decode(value); xattrs.ok()) {
    const Result<std::string> again = xattrs->encode();
    CHECK(!again.ok() || *again == value);
  }
  if (const auto acl = posix::Acl::parse(value); acl.ok() && *acl) {
    CHECK((*posix::Acl::parse((*acl)->encode()))->permissions() == (*acl)->permissions());
  }
}

void fuzz_node_payload(std::string_view payload) {
  const Result<NodeRef> parsed = Node::parse(payload);
  if (!parsed.ok()) return;
  const Node& node = **parsed;
  NodeBuilder builder;
  for (size_t i = 0; i < node.size(); ++i) {
    CHECK(node.lower_bound(node.key(i)) == i);
    fuzz_record(node.key(i), node.value(i));
    builder.add(node.key(i), node.value(i));
  }
  const NodeRef rebuilt = *Node::parse(builder.take(node.level(), SIZE_MAX));
  for (size_t i = 0; i < node.size(); ++i) {
    CHECK(rebuilt->key(i) == node.key(i) && rebuilt->value(i) == node.value(i));
  }
}

void fuzz_node(std::string_view input) {
  fuzz_node_payload(input);
  fuzz_record({}, input);
  std::string scratch;
  const auto block =
      decode_block({.checksum = checksum(input)}, input, BlockKind::kNode, nullptr, scratch);
  if (block.ok()) fuzz_node_payload(block->payload);
  for_each_block(input, nullptr, is_engine_block, [&](const ScannedBlock& candidate) {
    CHECK(candidate.offset < input.size());
    return Status();
  }).take();
}

Seeds node_seeds() {
  NodeBuilder builder;
  builder.add(inode_key(kRootIno), encode_inode({.attr = {.mode = S_IFDIR, .links = 2}}).view());
  builder.add(entry_key(kRootIno, Position{3}), encode_entry("a", Ino{2}, FileType::kFifo).view());
  posix::XattrSet xattrs;
  xattrs.set("user.a", std::string(100, 'v'));
  builder.add(property_range(Ino{2}, Property::kXattrs).begin, *xattrs.encode());
  builder.add(page_key(Ino{2}, 0), encoded({{1, 2}, 3, 4, 5}).view());
  Seeds seeds{builder.take(0, SIZE_MAX)};
  for (const Codec codec : {Codec::kNone, Codec::kZstd}) {
    std::string stored;
    encode_block({BlockKind::kNode, {}, seeds[0]}, codec, nullptr, stored);
    seeds.push_back(stored);
  }
  return seeds;
}

// A byte for the manifest's length, the manifest, and a bucket.
void fuzz_run(std::string_view input) {
  Decoder in(input);
  const Result<Manifest> manifest = decode_manifest(in.bytes(in.byte()));
  if (!manifest.ok()) return;
  CHECK(decode_manifest(encode_manifest(*manifest))->mark() == manifest->mark());
  const std::string_view bucket = in.rest();
  for (const Run& run : manifest->runs) {
    std::vector<IndexRecord> records;
    if (!run.decode_bucket(bucket, std::nullopt, records).ok() || records.empty()) continue;
    CHECK(run.encode_bucket(records) == bucket);
    std::vector<IndexRecord> matches;
    run.decode_bucket(bucket, records.back().hash, matches).take();
    CHECK(!matches.empty() || !std::ranges::is_sorted(records));
    RunBuilder builder(kRootIno, run, records.size(), /*older_names=*/0);
    const auto add = [&](IndexRecord record) { return builder.add(record).ok(); };
    if (std::ranges::all_of(records, add)) (void)builder.finish();
  }
}

Seeds run_seeds() {
  const Run run{1, kFirstNamePosition, Position{300}, 2, 1};
  const std::string manifest = encode_manifest({2, {run}});
  const IndexRecord records[] = {{NameHash{5}, Position{4}}, {NameHash{1 << 30}, Position{299}}};
  return {static_cast<char>(manifest.size()) + manifest + run.encode_bucket(records)};
}

// As an envelope, a wrapped key and a segment, none of which it can forge, and as a block's
// payload.
void fuzz_cipher(std::string_view input) {
  (void)wrapped_key_in(input);
  if (input.starts_with('\0')) (void)unwrap_key(input, "passphrase");  // The others take long.
  test::FakeEnvironment environment;
  Cipher cipher({}, environment);
  const std::string_view payload = input.substr(0, kMaxPayloadBytes);
  std::string segment;
  encode_block({BlockKind::kNode, {}, payload}, input.size() % 2 == 0 ? Codec::kNone : Codec::kZstd,
               &cipher, segment);
  size_t authentic = 0;
  std::string scratch;
  for_each_block(segment.append(input), &cipher, is_engine_block, [&](const ScannedBlock& found) {
    const Result<Block> block = decode_block({.checksum = block_checksum(found.stored(), &cipher)},
                                             found.stored(), found.kind, &cipher, scratch);
    if (block.ok()) ++authentic;
    CHECK(!block.ok() || block->payload == payload);
    return Status();
  }).take();
  CHECK(authentic == 1);
}

Seeds cipher_seeds() {
  test::FakeEnvironment environment;
  const auto disk = std::make_shared<test::SimDisk>();
  disk->is_encrypted = true;
  test::format_sim_volume(*disk, test::kTinyVolume, environment).take();
  return {read_superblock_record(*disk->open())->superblock,
          *wrap_key({}, "passphrase", {0, 0}, environment)};
}

void fuzz_options(std::string_view input) {
  if (input.find("key_file") != std::string_view::npos) return;  // It would open any path.
  for (const SourceKind kind : {SourceKind::kMemory, SourceKind::kVolume, SourceKind::kDirectory}) {
    const auto options = cli::parse_mount_options({kind, "name", "/name"}, {std::string(input)});
    CHECK(options.ok() || !options.error().message().empty());
  }
}

Seeds options_seeds() {
  return {"ro,size=1.5G,memory=512MiB,allow_other,xattr", "stale=0.5,timeout=30,threads=4,noahead",
          "defaults,nosuid,x-a=\"b,c\",context=a,dirty=1m,dirhash_min=0,snapshot=a,writeback"};
}

}  // namespace

const Target kSuperblock{"superblock", fuzz_superblock, superblock_seeds};
const Target kNode{"node", fuzz_node, node_seeds};
const Target kRun{"run", fuzz_run, run_seeds};
const Target kCipher{"cipher", fuzz_cipher, cipher_seeds};
const Target kOptions{"options", fuzz_options, options_seeds};

}  // namespace bigdir::fuzz
