// Databases as directories. Each gets its best case: one transaction, and a cache that holds it
// all.

#include <lmdb.h>
#include <sqlite3.h>

#include <memory>

#include "in_process/job.h"

namespace bigdir::bench {
namespace {

// About what bigdir stores for an inode.
constexpr size_t kAttributeBytes = 20;

Status lmdb_status(int code) { return code == 0 ? Status() : Error(EIO, mdb_strerror(code)); }

template <class Work>
Status in_lmdb(const Job& job, Work work) {
  const Stopwatch watch;
  MDB_env* environment = nullptr;
  TRY(lmdb_status(mdb_env_create(&environment)));
  const std::unique_ptr<MDB_env, void (*)(MDB_env*)> closer(environment, mdb_env_close);
  MDB_txn* transaction = nullptr;
  MDB_dbi table = 0;
  TRY(lmdb_status(mdb_env_set_mapsize(environment, uint64_t{1} << 36)));
  TRY(lmdb_status(mdb_env_open(environment, job.path.c_str(), MDB_NOSUBDIR | MDB_NOLOCK, 0644)));
  TRY(lmdb_status(mdb_txn_begin(environment, nullptr, 0, &transaction)));
  TRY(lmdb_status(mdb_dbi_open(transaction, nullptr, 0, &table)));
  TRY(work(transaction, table));
  TRY(lmdb_status(mdb_txn_commit(transaction)));
  print_figure("per_second", watch.rate(job.files()));
  return {};
}

template <class Work>
Status in_sqlite(const Job& job, const char* statement, Work work) {
  const Stopwatch watch;
  sqlite3* database = nullptr;
  sqlite3_open(job.path.c_str(), &database);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> closer(database, sqlite3_close);
  const auto status = [&](int code) {
    return code == SQLITE_OK ? Status() : Error(EIO, sqlite3_errmsg(database));
  };
  TRY(status(sqlite3_exec(
      database,
      "PRAGMA cache_size = -524288; BEGIN;"
      "CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, attributes BLOB) WITHOUT ROWID",
      nullptr, nullptr, nullptr)));
  sqlite3_stmt* prepared = nullptr;
  TRY(status(sqlite3_prepare_v2(database, statement, -1, &prepared, nullptr)));
  TRY(work(prepared));
  TRY(status(sqlite3_finalize(prepared)));
  TRY(status(sqlite3_exec(database, "COMMIT", nullptr, nullptr, nullptr)));
  print_figure("per_second", watch.rate(job.files()));
  return {};
}

}  // namespace

Status lmdb_create(const Job& job) {
  return in_lmdb(job, [&](MDB_txn* transaction, MDB_dbi table) -> Status {
    std::string attributes(kAttributeBytes, '\0');
    for (uint64_t number = 0; number < job.files(); ++number) {
      const FileName name(number);
      MDB_val key{name.view().size(), const_cast<char*>(name.c_str())};
      MDB_val value{attributes.size(), attributes.data()};
      TRY(lmdb_status(mdb_put(transaction, table, &key, &value, MDB_NOOVERWRITE)));
    }
    return {};
  });
}

Status lmdb_list(const Job& job) {
  return in_lmdb(job, [&](MDB_txn* transaction, MDB_dbi table) -> Status {
    MDB_cursor* cursor = nullptr;
    TRY(lmdb_status(mdb_cursor_open(transaction, table, &cursor)));
    uint64_t count = 0;
    MDB_val key{};
    MDB_val value{};
    while (mdb_cursor_get(cursor, &key, &value, MDB_NEXT) == 0)
      count += value.mv_size / kAttributeBytes;
    return check_count(count, job);
  });
}

Status sqlite_create(const Job& job) {
  return in_sqlite(job, "INSERT INTO files VALUES (?, ?)", [&](sqlite3_stmt* insert) -> Status {
    for (uint64_t number = 0; number < job.files(); ++number) {
      const FileName name(number);
      sqlite3_bind_blob64(insert, 1, name.c_str(), name.view().size(), nullptr);
      sqlite3_bind_zeroblob(insert, 2, kAttributeBytes);
      if (sqlite3_step(insert) != SQLITE_DONE) return Error(EIO, "an insert failed");
      sqlite3_reset(insert);
    }
    return {};
  });
}

Status sqlite_list(const Job& job) {
  return in_sqlite(job, "SELECT name, attributes FROM files", [&](sqlite3_stmt* select) {
    uint64_t count = 0;
    while (sqlite3_step(select) == SQLITE_ROW)
      count += sqlite3_column_bytes(select, 1) / kAttributeBytes;
    return check_count(count, job);
  });
}

}  // namespace bigdir::bench
