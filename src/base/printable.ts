/**
 * Escapes the control characters in a user's text, so that it cannot start a new line, control a terminal, or change
 * the direction in which text is shown.
 */
export const printable = (text: string): string =>
  text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
