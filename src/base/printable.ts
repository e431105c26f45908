/**
 * A user's text with its control characters spelt out. They must not start a line or drive a terminal, and those that set the
 * direction of writing must not reorder what is shown.
 */
export const printable = (text: string): string =>
  text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
