/** Which items an answer may list, and how many. */
export interface ItemSelection {
  count: number;
  exclude: string[];
  minRatings: number;
  includeRated: boolean;
}

export interface Recommendations {
  /** False for a user that the model has not seen, who gets the items with the highest biases. */
  known: boolean;
  items: { item: string; prediction: number }[];
}

export interface Similarities {
  known: boolean;
  items: { item: string; similarity: number }[];
}

/** What a ratings model can do besides predicting. */
export interface Recommender {
  recommend(user: string, choice: ItemSelection): Recommendations;
  similar(item: string, choice: ItemSelection): Similarities;
}

export type ListMethod = keyof Recommender;
