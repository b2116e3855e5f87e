#include "plan/document.h"

namespace iotwin {
namespace {

constexpr std::string_view kMagic = "IOTWINPL";
constexpr Int kVersion = 1;
constexpr int kMaxDepth = 2000;

std::string_view take_bytes(std::string_view& bytes, Int count, Int each = 1) {
  if (count < 0 || count > static_cast<Int>(bytes.size()) / each) fail_damaged_plan("cut short");
  const std::string_view taken = bytes.substr(0, count * each);
  bytes.remove_prefix(taken.size());
  return taken;
}

Int take_integer(std::string_view& bytes) {
  Bits value = 0;
  unsigned shift = 0;
  for (const char byte : take_bytes(bytes, sizeof(Int))) {
    value |= Bits{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return static_cast<Int>(value);
}

}  // namespace

void fail_damaged_plan(const std::string& detail) {
  throw Failure("the plan is damaged: " + detail);
}

Document Document::parse(std::string_view bytes) {
  if (bytes.substr(0, kMagic.size()) != kMagic) throw Failure("this is not an iotwin plan");
  bytes.remove_prefix(kMagic.size());
  if (const Int version = take_integer(bytes); version != kVersion) {
    throw Failure("the plan has version " + std::to_string(version) + ", but this engine reads " +
                  std::to_string(kVersion) + "; reinstall iotwin");
  }
  Document document = take(bytes, 0);
  if (!bytes.empty()) fail_damaged_plan("bytes after its end");
  return document;
}

Document Document::take(std::string_view& bytes, int depth) {
  if (depth > kMaxDepth) fail_damaged_plan("nested too deeply");
  Document node;
  node.tag_ = take_bytes(bytes, 1)[0];
  node.number_ = take_integer(bytes);
  if (node.tag_ == 's' || node.tag_ == 'a') {
    node.bytes_ = take_bytes(bytes, node.number_, node.tag_ == 'a' ? sizeof(Int) : 1);
  } else if (node.tag_ == 'l' || node.tag_ == 'm') {
    const Int count = checked_multiply(node.number_, node.tag_ == 'm' ? 2 : 1);
    for (Int child = 0; child < count; ++child) node.children_.push_back(take(bytes, depth + 1));
  } else if (node.tag_ != 'i' && node.tag_ != '0') {
    fail_damaged_plan("unknown tag");
  }
  return node;
}

void Document::require(char tag) const {
  if (tag_ != tag) fail_damaged_plan(std::string("expected a value of kind ") + tag);
}

Int Document::integer() const {
  require('i');
  return number_;
}

std::size_t Document::choice(std::size_t count) const {
  if (static_cast<Bits>(integer()) >= count) fail_damaged_plan("a reference is out of range");
  return static_cast<std::size_t>(number_);
}

std::string_view Document::text() const {
  require('s');
  return bytes_;
}

std::vector<Int> Document::array() const {
  require('a');
  std::vector<Int> values(number_);
  std::string_view bytes = bytes_;
  for (Int& value : values) value = take_integer(bytes);
  return values;
}

const std::vector<Document>& Document::list() const {
  require('l');
  return children_;
}

const std::vector<Document>& Document::entries() const {
  require('m');
  return children_;
}

const Document& Document::operator[](std::string_view key) const {
  for (std::size_t at = 0; at < entries().size(); at += 2) {
    if (children_[at].text() == key) {
      children_[at].was_read_ = true;
      return children_[at + 1];
    }
  }
  fail_damaged_plan("no field '" + std::string(key) + "'");
}

void Document::require_all_read() const {
  for (std::size_t at = 0; at < entries().size(); at += 2) {
    if (!children_[at].was_read_) {
      fail_damaged_plan("unknown field '" + std::string(children_[at].text()) + "'");
    }
  }
}

}  // namespace iotwin
