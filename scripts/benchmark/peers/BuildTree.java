import java.io.BufferedReader;
import java.io.FileReader;
import weka.classifiers.trees.J48;
import weka.core.Instances;

/** Reads an ARFF file and builds J48, which Weka's own command would also evaluate: BuildTree FILE MIN_LEAF */
public class BuildTree {
    public static void main(String[] arguments) throws Exception {
        Instances rows = new Instances(new BufferedReader(new FileReader(arguments[0])));
        rows.setClassIndex(rows.numAttributes() - 1);
        J48 tree = new J48();
        tree.setMinNumObj(Integer.parseInt(arguments[1]));
        long began = System.nanoTime();
        tree.buildClassifier(rows);
        System.out.println((System.nanoTime() - began) / 1e9);
    }
}
