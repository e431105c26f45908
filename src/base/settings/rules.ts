/** A combination of settings that cannot work: whether the settings have it, and the message for the user. */
export type Rule = [broken: unknown, message: string];
