// Firmware has the code for transfers, several compute units and state only if one of its artifacts
// was planned with them. lamina_add_firmware() finds that out. Every other build has all of it.
#pragma once

#ifndef LAMINA_FIRMWARE_MEMORIES
#define LAMINA_FIRMWARE_MEMORIES 2
#endif
#ifndef LAMINA_FIRMWARE_UNITS
#define LAMINA_FIRMWARE_UNITS 2
#endif
#ifndef LAMINA_FIRMWARE_STATES
#define LAMINA_FIRMWARE_STATES 1
#endif

namespace lamina::core {

inline constexpr bool links_transfers = LAMINA_FIRMWARE_MEMORIES > 1;
inline constexpr bool links_workers = LAMINA_FIRMWARE_UNITS > 1;
inline constexpr bool links_state = LAMINA_FIRMWARE_STATES > 0;

}  // namespace lamina::core
