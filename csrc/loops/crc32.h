// The bulk of zlib's CRC-32, by carry-less multiplication.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace tinydnn {

// 64 bytes that leave a zeroed CRC register as `data` leaves one that holds `state`. Nothing
// unless the CPU has AVX2 and the data's size is a positive multiple of 64; zlib then does it all.
std::optional<std::array<char, 64>> fold_for_crc32(std::span<const uint8_t> data, uint32_t state);

}  // namespace tinydnn
