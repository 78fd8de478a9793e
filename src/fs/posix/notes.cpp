#include "fs/posix/notes.h"

namespace bigdir::posix {
namespace {

NoteBytes encode_numbers(std::initializer_list<uint64_t> numbers) {
  NoteBytes out;
  for (const uint64_t number : numbers) out.number(number);
  return out;
}

template <class Value>
Result<Value> if_whole(const Decoder& in, const Value& value) {
  if (in.done()) return value;
  return Error(Error::kDamage, "damaged record of totals, quotas or hard links");
}

}  // namespace

NoteBytes encode_folded(const Totals& totals) {
  return encode_numbers({totals.apparent_bytes, totals.blocks, totals.files, totals.directories,
                         totals.further_names});
}

NoteBytes encode_link(Link link) { return encode_numbers({raw(link.dir), raw(link.position)}); }

NoteBytes encode_quota(const Quota& quota) { return encode_numbers({quota.bytes, quota.inodes}); }

Result<Totals> decode_unfolded(std::string_view note) {
  Decoder in(note);
  return if_whole(in, Totals{in.fixed(8), in.fixed(8), in.fixed(8), in.fixed(8), in.fixed(8)});
}

Result<Totals> decode_folded(std::string_view note) {
  Decoder in(note);
  return if_whole(in, Totals{in.number(), in.number(), in.number(), in.number(), in.number()});
}

Result<Link> decode_link(std::string_view note) {
  Decoder in(note);
  const Link link{Ino{in.number()}, Position{in.number()}};
  if (link.dir == kNoIno || link.dir >= kAllFurtherNames.end.file) in.fail();
  return if_whole(in, link);
}

Result<Quota> decode_quota(std::string_view note) {
  Decoder in(note);
  return if_whole(in, Quota{in.number(), in.number()});
}

Result<bool> has_note(ReadTransaction& tx, NoteKey key) {
  bool found = false;
  TRY(tx.notes(only(key), [&](NoteKey, std::string_view) -> Result<bool> { return found = true; }));
  return found;
}

Result<Totals> folded_totals(ReadTransaction& tx, Ino dir) {
  Totals totals;
  TRY(tx.notes(only(note_key(NoteList::kFolded, dir)),
               [&](NoteKey, std::string_view note) -> Result<bool> {
                 totals = TRY(decode_folded(note));
                 return true;
               }));
  return totals;
}

}  // namespace bigdir::posix
