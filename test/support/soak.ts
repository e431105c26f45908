/** Whether `npm run soak` is running, which asks for the long form of each test that has one. */
export const IS_SOAK = import.meta.env.MODE === 'soak';
