#include "blocks/block_buffer.h"

#include <string.h>

#include "blocks/block_file.h"

enum {
  kDefinitionBytes = 65536,
  kLongestNumber = 10,
  kLongestText = 4096,
  kOutputBytes = (2 * kDefinitionBytes) + ((kRows + 2) * kColumns * kLongestNumber) + 256,
};

Event block_rows[kRows];
size_t block_row_count;

static Event last_written;
static uint8_t defined_numbers[kDefinitionBytes];
static uint8_t defined_texts[kDefinitionBytes];
static size_t number_bytes;
static size_t text_bytes;
static uint8_t output[kOutputBytes];

static uint8_t* put_number(uint8_t* out, uint64_t number) {
  for (; number >= 0x80; number >>= 7U) *out++ = (uint8_t)(number | 0x80U);
  *out++ = (uint8_t)number;
  return out;
}

static void put_word(uint8_t* out, size_t word) {
  for (unsigned n = 0; n < 4; ++n) out[n] = (uint8_t)(word >> (8 * n));
}

static uint8_t* put_definitions(uint8_t* block) {
  uint8_t* out = block + kBlockFrame;
  put_word(out, number_bytes);
  out = mempcpy(out + 4, defined_numbers, number_bytes);
  out = mempcpy(out, defined_texts, text_bytes);
  block_file_frame(block, kDefinitionBlock, out);
  return out;
}

// Each value as its difference from the one before. A column without any takes no room.
static uint8_t* put_column(uint8_t* start, int column) {
  uint8_t* out = start;
  uint64_t previous = last_written.at[column];
  uint64_t any_change = 0;
  for (size_t row = 0; row < block_row_count; ++row) {
    const uint64_t change = block_rows[row].at[column] - previous;
    previous = block_rows[row].at[column];
    any_change |= change;
    out = put_number(out, (change << 1U) ^ (0 - (change >> 63U)));
  }
  last_written.at[column] = previous;
  return any_change ? out : start;
}

static uint8_t* put_events(uint8_t* block) {
  uint8_t* sizes = block + kBlockFrame;
  uint8_t* out = sizes + (sizeof(uint32_t) * (1 + kColumns));
  put_word(sizes, block_row_count);
  for (int column = 0; column < kColumns; ++column) {
    uint8_t* end = put_column(out, column);
    put_word(sizes += 4, (size_t)(end - out));
    out = end;
  }
  block_file_frame(block, kEventBlock, out);
  return out;
}

static uint8_t* put_status(uint8_t* block, bool has_ended, size_t detail) {
  put_word(block + kBlockFrame, has_ended);
  put_word(block + kBlockFrame + 4, detail);
  block_file_frame(block, kStatusBlock, block + kBlockFrame + 8);
  return block + kBlockFrame + 8;
}

void block_buffer_write(bool has_ended, size_t detail) {
  uint8_t* end = output;
  if (number_bytes > 0) end = put_definitions(end);
  if (block_row_count > 0) end = put_events(end);
  end = put_status(end, has_ended, detail);
  block_file_write(output, (size_t)(end - output));
  block_row_count = number_bytes = text_bytes = 0;
}

bool block_buffer_has_room(size_t count) {
  return number_bytes + ((count + 2) * kLongestNumber) <= kDefinitionBytes &&
         text_bytes + (2 * (size_t)(kLongestText + 1)) <= kDefinitionBytes;
}

void block_buffer_define(Definition kind, const uint64_t* numbers, size_t count) {
  uint8_t* out = put_number(put_number(defined_numbers + number_bytes, kind), count);
  for (size_t n = 0; n < count; ++n) out = put_number(out, numbers[n]);
  number_bytes = (size_t)(out - defined_numbers);
}

void block_buffer_text(const char* text) {
  const size_t length = strnlen(text, kLongestText);
  memcpy(defined_texts + text_bytes, text, length);
  defined_texts[text_bytes + length] = 0;
  text_bytes += length + 1;
}

void block_buffer_forget(void) {
  block_file_forget();
  block_row_count = number_bytes = text_bytes = 0;
  last_written = (Event){0};
}
