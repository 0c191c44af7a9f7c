/* The layout of an image. The board's memory.ld names the regions. */
INCLUDE memory.ld
ENTRY(reset)

SECTIONS {
  /* This comes first, so that the pattern for .rodata does not take it. */
  .artifact : { *(.rodata.lamina_artifact*) } > MODELS

  .vectors : { KEEP(*(.vectors)) } > VECTORS
  .text : { *(.text*) *(.rodata*) } > CODE
  .init_array : {
    constructors_begin = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    constructors_end = .;
  } > CODE
  /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }  /* Nothing unwinds the stack. */

  .data : ALIGN(8) { data_begin = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > CODE
  data_image = LOADADDR(.data);
  .bss : ALIGN(8) { bss_begin = .; *(.bss*) . = ALIGN(8); bss_end = .; } > RAM

  /* The stack has the rest of that memory, and the program measures how much of it was used. */
  stack_bottom = bss_end;
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  pool_begin = ORIGIN(POOL);
  pool_end = ORIGIN(POOL) + LENGTH(POOL);
}
