// Dynamic programming in a local array: the distance from one word to each of many, whose lengths differ.
extern "C" __global__ void edit_distance(int words, int letters, const unsigned char *query, const int *starts,
                                         const unsigned char *text, int *distances) {
    index_t word = blockIdx.x * blockDim.x + threadIdx.x;
    if (word >= words) return;
    int row[33];
    for (int j = 0; j <= letters; j++) row[j] = j;
    for (int at = starts[word]; at < starts[word + 1]; at++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= letters; j++) {
            int replaced = diagonal + (text[at] != query[j - 1]);
            diagonal = row[j];
            row[j] = min(replaced, min(row[j], row[j - 1]) + 1);
        }
    }
    distances[word] = row[letters];
}
